/* All that the operator gives a build. With the host's files it determines the image. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct recipe {
    const char *name;   /* the spec's path as given, for messages; NULL for a bare program */
    struct buffer text; /* for a bare program: its name, a NUL, and where to look for it */
    char *folder;       /* real; where relative paths start */
    char **sources;     /* real; --source */
    size_t source_count;
};

/* A spec that comes through a descriptor has no folder, and must not be lent /dev as one. */
bool recipe_is_stream(const char *path);

/* Reads the spec at `path`, open as `fd`, into a zeroed recipe. */
bool recipe_read(struct recipe *recipe, const char *path, int fd, struct error *error);
/*
 * Fills a zeroed recipe for `run -- PROGRAM`. It holds PATH and the current folder only where they
 * matter, so that other runs find the same cached image.
 */
bool recipe_of_program(struct recipe *recipe, const char *program, struct error *error);
bool recipe_add_sources(struct recipe *recipe, const char *const *paths, size_t count,
                        struct error *error);
void recipe_free(struct recipe *recipe);

/* All that the operator gives a build. With the host's files it determines the image. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum recipe_kind {
    RECIPE_SPEC,      /* `text` is a spec */
    RECIPE_PROGRAM,   /* `text` is a host program's name, a NUL, and where to look for it */
    RECIPE_CONTAINER, /* `text` is what --image gave, a NUL, and the program, which may be empty */
};

struct recipe {
    enum recipe_kind kind;
    const char *name; /* a spec's path as it was given, for messages; otherwise NULL */
    struct buffer text;
    char *folder;   /* real; where relative paths start */
    char **sources; /* real; --source */
    size_t source_count;
    bool may_pull; /* it changes no image */
};

/* A spec that comes through a descriptor has no folder, and must not be lent /dev as one. */
bool recipe_is_stream(const char *path);

/* Each of these three fills a zeroed recipe. The first reads the spec at `path`, open as `fd`. */
bool recipe_read(struct recipe *recipe, const char *path, int fd, struct error *error);
/* These hold PATH and the current folder only where they matter, so that runs share an image. */
bool recipe_of_program(struct recipe *recipe, const char *program, struct error *error);
bool recipe_of_container(struct recipe *recipe, const char *reference, const char *program,
                         struct error *error);

bool recipe_add_sources(struct recipe *recipe, const char *const *paths, size_t count,
                        struct error *error);

/* What follows the NUL in the text of a program's or a container's recipe. */
const char *recipe_second_word(const struct recipe *recipe);

void recipe_free(struct recipe *recipe);

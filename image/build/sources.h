/* What an image was built from: the list inside it. image/build/lock.h puts it beside the spec. */
#pragma once

#include <jansson.h>

#include "image/build/pool.h"
#include "image/image.h"
#include "image/tree_edit.h"

#define SOURCES_VERSION 1

/* The path of the kernel that comes with cordon. */
#define SOURCE_BUILT_IN "built-in"

enum source_kind {
    SOURCE_APP, /* one of cordon's own guest programs */
    SOURCE_BASE,
    SOURCE_CA,
    SOURCE_FILE,
    SOURCE_FOLDER,
    SOURCE_KERNEL,
    SOURCE_LIBRARY,
    SOURCE_PROGRAM,
    SOURCE_USER, /* the base's `User`, where the spec has none */
};

/* The digest of a lone file is that of its bytes. A folder's covers the list of its members. */
struct source {
    enum source_kind kind;
    const char *path;            /* as the spec gives it; for a library, its path in the image */
    const struct digest *digest; /* a lone file's; it may be filled in later */
    struct source_member *first, *last;
};

struct source_member {
    const char *name; /* from the folder */
    mode_t mode;
    const char *target;          /* a link's */
    const struct digest *digest; /* a regular file's */
    struct source_member *next;
};

const char *source_kind_name(enum source_kind kind);
void source_add_member(struct pool *pool, struct source *source, struct source_member member);
struct digest source_digest(const struct source *source);

/* Sorts them, and appends the IMAGE_SOURCES section. Its size does not depend on the digests. */
void sources_encode(const struct list *sources, struct buffer *out);

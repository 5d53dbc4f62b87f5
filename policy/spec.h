/*
 * The spec reader (docs/spec.md). It needs libyaml, so only cordon-build links it. It opens no file
 * but the spec: the builder decides what may be read.
 */
#pragma once

#include "policy/table.h"

#define SPEC_SIZE_MAX (1 * MIB)

/* A host path as the spec gives it: absolute, or relative to the spec's folder. */
struct spec_path {
    const char *path; /* NULL if the key is absent */
    unsigned line;
    unsigned column;
};

struct spec_file {
    struct spec_path from;
    const char *to; /* absolute and normal. Without `to`, a relative `from` goes under "/". */
    bool to_folder; /* `to` ended in a slash: a `from` that is no folder goes inside it */
};

struct spec {
    char *name; /* for messages */

    struct spec_path program; /* absent only with `base` */
    struct spec_path base;
    struct spec_path kernel;
    struct spec_path user;   /* not a path, but USER[:GROUP] */
    struct spec_file *files; /* in the spec's order */
    size_t file_count;
    const char *workdir; /* NULL if the key is absent */

    struct spec_private *private;
};

/*
 * Both check the whole spec, so all that can fail later is what depends on other files. Errors
 * begin "NAME:LINE:COLUMN: ". On failure there is nothing to free.
 */
bool spec_parse(const char *name, const void *text, size_t size, struct spec *spec,
                struct error *error);
bool spec_load(const char *path, struct spec *spec, struct error *error);
void spec_free(struct spec *spec);

/* Puts "NAME:LINE:COLUMN: " before the error's text. Is false, for `return spec_blame(...)`. */
bool spec_blame(const struct spec *spec, const struct spec_path *where, struct error *error);

/* What only the builder knows. */
struct spec_resolved {
    const char *program; /* its absolute path in the guest */

    /* Defaults from a base image, or zeros. The spec's own keys override them. */
    struct words entry_args; /* always come before the spec's `args` */
    struct words args;       /* used if the spec has no `args` */
    struct words env;        /* NAME=VALUE */
    const char *workdir;

    const char *user; /* as the table has it */

    /* Appends a file that goes into the table (a grant's `ca`), if the build may read it. */
    bool (*read_file)(void *context, const char *path, struct buffer *out, struct error *error);
    void *context;
};

/* The table outlives the spec. */
bool spec_make_table(const struct spec *spec, const struct spec_resolved *resolved,
                     struct table *table, struct error *error);

/* Appends the canonical text of the table as it was decoded. */
void table_encode(const struct table *table, struct buffer *out);

/*
 * The stage: the image's root while it is put together. It holds names, and where each file's bytes
 * will come from. They are copied at the end, in the order of the names, so the order in which
 * things were found leaves no trace.
 */
#pragma once

#include "image/build/elf.h"
#include "image/build/host.h"
#include "image/build/progress.h"
#include "image/build/sources.h"

/* The time of all that is not from a base: 2000-01-01, since zip refuses times before 1980. */
#define STAGE_MTIME     946684800
#define STAGE_DEPTH_MAX 256

/* The `data` of every regular file, and of a link that is not from a base. */
struct origin {
    const struct host_file *file; /* or NULL */
    bool in_base;                 /* without a file: the bytes are in the base, not in the spool */
    uint64_t offset, size;
    const char *path;     /* in the image, if it is from the host */
    bool named;           /* by the spec, and not merely inside a folder */
    struct elf elf;       /* if it is from the host */
    struct digest digest; /* known once it has been written */
    bool written;
};

struct stage {
    struct pool pool;
    struct host host;
    struct tree tree;
    struct list sources; /* of struct source */
    struct list objects; /* the origins of native ELF files from the host */
    struct progress progress;
    const char *lock_path; /* is left out of folders */
    int spool;             /* a temporary file, for bytes that no host file holds */
    int base;              /* the unpacked base (image/base/unpacked.h), or -1 */
};

static inline bool stage_has_base(const struct stage *stage)
{
    return stage->base >= 0;
}

/* Takes over the spool. */
void stage_init(struct stage *stage, int spool);
void stage_free(struct stage *stage);

/*
 * Follows an absolute path as the guest will. NULL if it leads nowhere. Otherwise *real, unless
 * `real` is NULL, is the same file's path without links.
 */
struct tree_node *stage_find(struct stage *stage, const char *path, const char **real);

/* These make missing parents. */
bool stage_add_folder(struct stage *stage, const char *path, struct error *error);
bool stage_add_link(struct stage *stage, const char *path, const char *target, struct error *error);
bool stage_add_bytes(struct stage *stage, const char *path, const struct buffer *bytes,
                     struct error *error);

/*
 * Copies the host's file or folder `from` to the path `to`, and lists it as a source of that kind
 * and name. It may replace what a base holds, and nothing else. With `to` NULL it keeps its path,
 * and the links that lead to it are kept too, where they fit the image.
 */
bool stage_copy(struct stage *stage, const char *from, const char *to, enum source_kind kind,
                const char *name, struct error *error);

struct source *stage_add_source(struct stage *stage, enum source_kind kind, const char *path);
/* The same for a source that has been read whole. */
void stage_add_read_source(struct stage *stage, enum source_kind kind, const char *path,
                           const void *bytes, size_t size);

/* Opens a regular file's bytes. stage_close fails if they changed meanwhile. */
bool stage_open(struct stage *stage, const struct origin *origin, struct extent *extent,
                struct error *error);
bool stage_close(const struct origin *origin, const struct extent *extent, struct error *error);
/* Parses a regular file, wherever it is from. */
bool stage_parse(struct stage *stage, const struct origin *origin, struct elf *elf,
                 struct error *error);

/* What an ELF file asks of the dynamic loader, found by parsing. The file may be hostile. */
#pragma once

#include <stdint.h>

#include "image/build/pool.h"

/* A run of bytes in an open file. */
struct extent {
    int fd;
    uint64_t offset, size;
};

/* False if the range is not inside the extent, or cannot be read. */
bool extent_read(const struct extent *extent, void *out, size_t size, uint64_t offset);

enum elf_kind {
    ELF_NONE,    /* not ELF, or neither a program nor a library */
    ELF_FOREIGN, /* for another architecture */
    ELF_DAMAGED,
    ELF_NATIVE,
};

struct elf {
    enum elf_kind kind;
    const char *architecture; /* of a foreign file, for messages */

    /* Of a native file. Absent strings are NULL. */
    const char *interpreter, *soname, *rpath, *runpath;
    const char **needed;
    size_t needed_count;
};

struct elf elf_parse(struct pool *pool, const struct extent *file);

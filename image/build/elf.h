/* What an ELF file asks of the dynamic loader, found by parsing. The file may be hostile. */
#pragma once

#include "image/build/extent.h"
#include "image/build/pool.h"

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

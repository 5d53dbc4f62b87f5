/* A guest's hints (guest/abi/hints.h), held against what the host has. They may be hostile. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/words.h"

struct hints {
    bool wants_spawn;

    /* Normal paths of printable ASCII, in the system's folders, that every user may read. */
    struct words files;
    struct words real_files; /* the same without links */
};

/* It changes `text`. Without `wants_files` it finds none. */
void hints_read(struct hints *hints, struct buffer *text, bool wants_files);
void hints_free(struct hints *hints);

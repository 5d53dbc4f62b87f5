/*
 * Steps of cordon's own notebooks (apps/notebook). A program cannot tell from its reads where a
 * step's input ends, and a busy thread keeps it from ever looking idle. So a notebook gets each
 * step's input as a frame with a random tag, and prints the tag as a mark when it has dealt with
 * it.
 *
 * A mark is only looked for, as `until` is. A guest that forges one ends its own step early.
 */
#pragma once

#include "base/buffer.h"
#include "policy/table.h"

#define CELL_MARK_SIZE 23 /* NUL, "cell:", 16 hexadecimal digits, NUL */

struct cell_mark {
    char bytes[CELL_MARK_SIZE];
};

/* Whether the task's program is an interpreter that runs one of the notebooks. */
bool cells_are_run_by(const struct table *table);

/* Replaces a step's input with its frame, and returns the mark that will answer it. */
struct cell_mark cells_frame(struct buffer *input);

/* Removes every mark: the step's own, and those of earlier cells that have only now finished. */
void cells_remove_marks(struct buffer *output);

#include "launcher/steps/cells.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/apps.h"

#define MARK_START      "\0cell:"
#define MARK_START_SIZE (sizeof MARK_START - 1)
#define MARK_DIGITS     16

bool cells_are_run_by(const struct table *table)
{
    if (strcmp(table->program, APP_SHELL_PATH) == 0)
        return false;

    for (size_t i = 0; i < table->args.count; i++) {
        const char *argument = table->args.items[i];
        if (!strcmp(argument, APP_PYTHON_CELLS_PATH) || !strcmp(argument, APP_NODE_CELLS_PATH))
            return true;
    }
    return false;
}

struct cell_mark cells_frame(struct buffer *input)
{
    uint64_t tag;
    random_fill(&tag, sizeof tag);
    struct cell_mark mark = {MARK_START};
    snprintf(mark.bytes + MARK_START_SIZE, MARK_DIGITS + 1, "%016" PRIx64, tag);

    struct buffer frame = {0};
    buffer_append(&frame, mark.bytes, CELL_MARK_SIZE - 1);
    buffer_append_text(&frame, " ");
    base64_encode(&frame, input->data, input->size);
    buffer_append_text(&frame, "\n");

    buffer_free(input);
    *input = frame;
    return mark;
}

static bool is_mark(const char *at, size_t left)
{
    if (left < CELL_MARK_SIZE || memcmp(at, MARK_START, MARK_START_SIZE) != 0)
        return false;
    if (at[CELL_MARK_SIZE - 1] != '\0')
        return false;
    return strspn(at + MARK_START_SIZE, "0123456789abcdef") == MARK_DIGITS;
}

void cells_remove_marks(struct buffer *output)
{
    size_t kept = 0, at = 0;
    while (at < output->size) {
        if (is_mark(output->data + at, output->size - at))
            at += CELL_MARK_SIZE;
        else
            output->data[kept++] = output->data[at++];
    }

    output->size = kept;
    buffer_append_text(output, "");
}

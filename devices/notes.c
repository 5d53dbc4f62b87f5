/*
 * The guest's bytes are gathered into lines, and each line is escaped before it is shown. So the
 * guest can send the user's terminal no control sequence, and only so much text.
 */
#include "devices/notes.h"

#include <assert.h>
#include <errno.h>

#include "base/io.h"
#include "base/text.h"
#include "guest/abi/hints.h"
#include "guest/abi/machine.h"

struct notes {
    struct virtio virtio;
    int fd;
    uint64_t trace_limit; /* 0 unless tracing */
    uint64_t shown;       /* bytes so far, unless tracing */
    size_t length;        /* of the line that is being gathered */
    char line[NOTES_LINE_MAX];
    struct buffer hints;
};

static const struct virtio_kind notes_kind;

static struct notes *notes_of(struct virtio *device)
{
    assert(device->kind == &notes_kind);
    return (struct notes *)device;
}

/* Whether further bytes are dropped. */
static bool is_closed(const struct notes *notes)
{
    if (notes->trace_limit)
        return notes->virtio.outcome->kind != OUTCOME_RUNNING;
    return notes->shown > NOTES_MAX;
}

/* Ordinary notes are advice, so neither too many nor a failed write ends the task. */
static void show_as_note(struct notes *notes, struct buffer *text)
{
    notes->shown += text->size;
    if (is_closed(notes))
        buffer_append_text(text, "cordon: the guest's further notes are left out\n");
    write_all(notes->fd, text->data, text->size);
}

/* A trace is output, and ends the task as output does. */
static void show_as_output(const struct notes *notes, const struct buffer *text)
{
    struct outcome *outcome = notes->virtio.outcome;
    if (outcome->output_bytes + text->size > notes->trace_limit) {
        outcome_end(outcome, OUTCOME_OUTPUT_LIMIT, 0);
        return;
    }

    outcome->output_bytes += text->size;
    bool written = write_all(notes->fd, text->data, text->size);
    if (!written && errno == EPIPE)
        outcome_end(outcome, OUTCOME_BROKEN_PIPE, 0);
}

static void keep_as_hint(struct notes *notes)
{
    if (notes->hints.size + notes->length <= HINTS_SIZE_MAX) {
        buffer_append(&notes->hints, notes->line + 1, notes->length - 1);
        buffer_append_text(&notes->hints, "\n");
    }
    notes->length = 0;
}

static void show_line(struct notes *notes)
{
    if (notes->length > 0 && notes->line[0] == HINT_MARK) {
        keep_as_hint(notes);
        return;
    }

    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_append_text(&text, "cordon: ");
    text_escape(&text, notes->line, notes->length);
    buffer_append_text(&text, "\n");
    notes->length = 0;

    if (notes->trace_limit)
        show_as_output(notes, &text);
    else
        show_as_note(notes, &text);
}

static bool transmit(struct virtio *device, struct virtq_chain *chain)
{
    struct notes *notes = notes_of(device);
    while (chain->readable.size > 0 && !is_closed(notes)) {
        char byte;
        span_take(&chain->readable, &byte, 1);

        if (byte == '\n' || notes->length == sizeof notes->line)
            show_line(notes);
        if (byte != '\n')
            notes->line[notes->length++] = byte;
    }
    return true;
}

const struct buffer *notes_hints(struct virtio *device)
{
    return &notes_of(device)->hints;
}

void notes_flush(struct virtio *device)
{
    struct notes *notes = notes_of(device);
    bool prompt_is_up = device->held[VIRTIO_TRANSMIT];
    if (notes->length > 0 && notes->shown <= NOTES_MAX && !prompt_is_up && !device->is_muted)
        show_line(notes);
}

static const struct virtio_kind notes_kind = {
    .id = VIRTIO_ID_CONSOLE,
    .queue_count = 2,
    .queue_size = MACHINE_CONSOLE_QUEUE_SIZE,
    .serve = {NULL, transmit},
};

struct virtio *notes_new(int fd, uint64_t trace_limit)
{
    struct notes *notes = virtio_new(sizeof *notes, &notes_kind, MACHINE_ROLE_NOTES, -1, -1);
    notes->fd = fd;
    notes->trace_limit = trace_limit;
    return &notes->virtio;
}

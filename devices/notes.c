#include "devices/notes.h"

#include <errno.h>

#include "base/io.h"
#include "base/text.h"
#include "guest/abi/machine.h"

struct notes {
    struct virtio virtio;
    int fd;
    uint64_t trace_limit, shown;
    size_t length;
    char line[NOTES_LINE_MAX];
};

static bool is_closed(const struct notes *notes)
{
    return notes->trace_limit ? notes->virtio.outcome->kind != OUTCOME_RUNNING
                              : notes->shown > NOTES_MAX;
}

static void show_line(struct notes *notes)
{
    struct outcome *outcome = notes->virtio.outcome;
    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_append_text(&text, "cordon: ");
    text_escape(&text, notes->line, notes->length);
    buffer_append_text(&text, "\n");
    notes->length = 0;

    if (!notes->trace_limit) {
        notes->shown += text.size;
        if (is_closed(notes))
            buffer_append_text(&text, "cordon: the guest's further notes are left out\n");
        write_all(notes->fd, text.data, text.size);
    } else if (outcome->output_bytes + text.size > notes->trace_limit) {
        outcome_end(outcome, OUTCOME_OUTPUT_LIMIT, 0);
    } else {
        outcome->output_bytes += text.size;
        if (!write_all(notes->fd, text.data, text.size) && errno == EPIPE)
            outcome_end(outcome, OUTCOME_BROKEN_PIPE, 0);
    }
}

static bool transmit(struct virtio *device, struct virtq_chain *chain)
{
    struct notes *notes = (struct notes *)device;
    char byte;
    while (!is_closed(notes) && span_take(&chain->readable, &byte, 1)) {
        if (byte == '\n' || notes->length == sizeof notes->line)
            show_line(notes);
        if (byte != '\n')
            notes->line[notes->length++] = byte;
    }
    return true;
}

void notes_flush(struct virtio *device)
{
    struct notes *notes = (struct notes *)device;
    if (notes->length > 0 && notes->shown <= NOTES_MAX && !device->held[VIRTIO_TRANSMIT])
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

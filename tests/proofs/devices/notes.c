/*
 * The console for the guest kernel's notes, from any state, for a buffer of one byte. It takes one
 * byte at a time, so a longer buffer only repeats this step.
 *
 * Bound: VIRTQ_SIZE_MAX = 2
 * Bound: NOTES_LINE_MAX = 8
 * Unwind: 3 transmit.0:2
 */
#include "tests/proofs/models/buffer.h"
#include "tests/proofs/models/device.h"
#include "tests/proofs/models/libc.h"
#include "tests/proofs/models/span.h"

#include "devices/notes.c"

static struct notes notes;

void text_escape(struct buffer *out, const void *bytes, size_t size)
{
    REQUIRE(bytes == notes.line && size <= sizeof notes.line);
    size_t escaped = any_up_to(4 * sizeof notes.line);
    buffer_append(out, any_bytes(escaped), escaped);
}

bool write_all(int fd, const void *bytes, size_t size)
{
    REQUIRE(is_readable(bytes, size));
    return any_status() == 0;
}

/*
 * A line stays within its array, and the hints and a trace within their limits.
 *
 * Mutant: `|| notes->length == sizeof notes->line` -> ``
 * Without: `if (outcome->output_bytes + text->size > notes->trace_limit)`
 * Mutant: `if (notes->hints.size + notes->length <= HINTS_SIZE_MAX)` -> `if (1)`
 * Slow: it takes over two seconds
 */
void prove_lines(void)
{
    device_memory = &notes.virtio;
    struct virtio *device = notes_new(ANY(int), ANY(uint64_t));
    put_to_use(device);
    __CPROVER_havoc_slice(notes.line, sizeof notes.line);
    notes.length = any_up_to(sizeof notes.line);
    notes.shown = any_up_to(COUNT_MAX);
    notes.hints = any_buffer(HINTS_SIZE_MAX);
    ASSUME(!notes.trace_limit || outcome.output_bytes <= notes.trace_limit);
    struct virtq_chain chain = any_chain(UINT32_MAX);
    ASSUME(chain.readable.size <= 1);

    if (any_bool())
        device->kind->serve[VIRTIO_TRANSMIT](device, &chain);
    else
        notes_flush(device);

    CLAIM(notes.length <= sizeof notes.line, "the line fits its array");
    CLAIM(notes_hints(device)->size <= HINTS_SIZE_MAX, "the hints keep to their limit");
    CLAIM(!notes.trace_limit || outcome.output_bytes <= notes.trace_limit, "so does a trace");
}

/* virtio-console (virtio 1.2, section 5.3), with one port: a stream each way. */
#pragma once

#include "base/buffer.h"
#include "devices/virtio.h"

#define CONSOLE_NO_LIMIT       UINT64_MAX
#define CONSOLE_TRANSCRIPT_MAX (64 * KIB)

struct console_size {
    uint16_t rows, columns;
};

/*
 * `input` is -1 for none. Output counts against `output_limit` together with that of the other
 * consoles that have one.
 */
struct virtio *console_new(const char *role, int input, int output, uint64_t output_limit);

/* How many bytes have ever passed through that queue. A rollback leaves the count alone. */
uint64_t console_bytes_moved(struct virtio *device, unsigned queue);

/* The next `size` bytes of output do not count against the limit. It replaces any earlier size. */
void console_leave_uncounted(struct virtio *device, uint64_t size);

/* From now on appends what is written to `transcript`, until that is over its limit. NULL stops. */
void console_record(struct virtio *device, struct buffer *transcript);

/* Writes a transcript as if the guest had, waiting for the reader if need be. */
void console_repeat(struct virtio *device, const struct buffer *transcript);

void console_resize(struct virtio *device, struct console_size size);

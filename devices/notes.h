/* The console on which the guest kernel speaks to the user. Its text is untrusted. */
#pragma once

#include "base/buffer.h"
#include "devices/virtio.h"

#define NOTES_LINE_MAX 1024       /* a longer line is broken */
#define NOTES_MAX      (64 * KIB) /* shown in all, unless tracing */

/*
 * Each line goes to `fd` escaped, after "cordon: ". With a `trace_limit` other than 0 the lines
 * count as output against that limit, in place of NOTES_MAX.
 */
struct virtio *notes_new(int fd, uint64_t trace_limit);

/* The lines that were hints (guest/abi/hints.h), without their marks. They are never shown. */
const struct buffer *notes_hints(struct virtio *device);

/* Shows a last line that has no newline. */
void notes_flush(struct virtio *device);

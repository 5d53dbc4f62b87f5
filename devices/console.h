/* virtio-console (virtio 1.2, section 5.3), with one port: a stream each way. */
#pragma once

#include "devices/virtio.h"

#define CONSOLE_NO_LIMIT UINT64_MAX

struct console_size {
    uint16_t rows, columns;
};

/*
 * `input` is -1 for none. Output counts against `output_limit` together with that of the other
 * consoles that have one.
 */
struct virtio *console_new(const char *role, int input, int output, uint64_t output_limit);

void console_resize(struct virtio *device, struct console_size size);

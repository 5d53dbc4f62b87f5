/* The standard streams, on the virtio consoles. */
#pragma once

#include "guest/drivers/virtio.h"
#include "guest/fs/file.h"
#include "guest/ipc/bytes.h"

/* What one exit can carry. */
#define OUTPUT_CAPACITY (MACHINE_CONSOLE_QUEUE_SIZE * BYTE_BLOCK_CAPACITY)

/* Bytes on their way out: to a console, or with no `device` to the master of a pseudoterminal. */
struct output {
    struct virtio_device *device;
    struct bytes queued;
    size_t in_flight; /* how many of them the device has been offered */
};

/* Offers what is queued to the device. Does not sleep. */
void output_flush(struct output *output);

/* Installs descriptors 0, 1 and 2. */
void console_init(void);

/* Whether there is output that the host has yet to take, and how much it has taken so far. */
bool console_has_output(void);
u64 console_bytes_sent(void);
/* Sleeps until the host takes some output, or gives some input. */
void console_await_change(void);
/* Waits until the host has taken all output. */
void console_drain(void);

/* Makes `file` a standard stream, if its inode is one's. */
bool console_reopen(struct file *file);

/*
 * The host takes an offered buffer to mean that the program waits for input, and what it has read
 * into one is lost to whoever reads its stdin next. So there is none until somebody asks.
 */
bool console_is_input(const struct file *file);
void console_request_input(void);

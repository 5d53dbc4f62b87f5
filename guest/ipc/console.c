/*
 * The standard streams. Those that are not terminals look like pipes.
 *
 * A blocking write returns once the host has taken its bytes, which keeps stdout and stderr in
 * order and passes a slow reader's pace on to the program.
 */
#include "guest/ipc/console.h"

#include <asm/ioctls.h>
#include <linux/stat.h>

#include "guest/fs/special.h"
#include "guest/ipc/stream.h"
#include "guest/ipc/tty.h"
#include "guest/kernel/cpu.h"
#include "guest/mm/page.h"

#define INPUT_PAGES_MIN 2
#define STREAM_COUNT    3
#define PIPE_SIZE_SHOWN 65536

static struct {
    void *pages[MACHINE_CONSOLE_QUEUE_SIZE];
    size_t page_count;
    size_t start, end;
    bool offered, ended;
} input;

static struct output standard_output, standard_error;
static struct wait_queue changes;
static struct inode *inodes[STREAM_COUNT];
static struct tty *terminal;
static u64 bytes_sent;

static void announce(unsigned events)
{
    wake_all(&changes, events);
    if (terminal)
        wake_all(&terminal->queue, events);
}

/* Whether the device has finished with a buffer. */
static bool output_collect(struct output *output)
{
    u32 written;
    if (!output->in_flight || !virtq_take(&output->device->queues[1], &written))
        return false;
    bytes_drop(&output->queued, output->in_flight);
    bytes_sent += output->in_flight;
    output->in_flight = 0;
    return true;
}

static void output_offer(struct output *output)
{
    struct segment segments[MACHINE_CONSOLE_QUEUE_SIZE];
    size_t count = 0;
    struct byte_block *block = output->queued.first;
    for (; block && count < ARRAY_COUNT(segments); block = block->next) {
        segments[count] =
            (struct segment){block->data + block->start, block->end - block->start, 0};
        output->in_flight += segments[count++].size;
    }
    virtq_add(&output->device->queues[1], segments, count, output);
    virtq_notify(&output->device->queues[1]);
}

void output_flush(struct output *output)
{
    bool progressed = output_collect(output);
    while (output->device && output->queued.size && !output->in_flight) {
        output_offer(output);
        progressed |= output_collect(output);
    }
    if (progressed)
        announce(POLL_WRITABLE);
}

static void input_collect(void)
{
    u32 written;
    if (!input.offered || !virtq_take(&standard_output.device->queues[0], &written))
        return;
    input.offered = false;
    input.ended = !written;
    if (!standard_output.device->terminal_input) {
        input.start = 0;
        input.end = written;
        announce(input.ended ? POLLHUP : POLL_READABLE);
    } else if (input.ended) {
        tty_hang_up(terminal);
    } else {
        bytes_append(&terminal->typed, input.pages[0], written);
        tty_process_input(terminal);
    }
}

static void input_offer(void)
{
    /* The buffer doubles whenever it came back full, so a short input touches few pages. */
    size_t wanted = input.end == input.page_count * PAGE_SIZE ? 2 * input.page_count : 0;
    wanted = MIN(MAX(wanted, INPUT_PAGES_MIN), ARRAY_COUNT(input.pages));
    if (standard_output.device->terminal_input)
        wanted = 1;
    while (input.page_count < wanted)
        input.pages[input.page_count++] = page_alloc();

    struct segment segments[ARRAY_COUNT(input.pages)];
    for (size_t i = 0; i < input.page_count; i++)
        segments[i] = (struct segment){input.pages[i], PAGE_SIZE, true};
    input.offered = true;
    virtq_add(&standard_output.device->queues[0], segments, input.page_count, &input);
    virtq_notify(&standard_output.device->queues[0]);
}

static bool input_has_room(void)
{
    return standard_output.device->terminal_input ? !terminal->typed.size
                                                  : input.start == input.end;
}

void console_request_input(void)
{
    while (!input.offered && !input.ended && input_has_room()) {
        input_offer();
        input_collect();
    }
}

static void console_service(struct virtio_device *device)
{
    if (device == standard_error.device) {
        output_flush(&standard_error);
        return;
    }
    output_flush(&standard_output);
    input_collect();

    /* The keyboard is watched from its first use on, or ^C would go unseen. */
    if (device->terminal_input && input.page_count)
        console_request_input();
    if (terminal)
        tty_refresh_size(terminal);
}

bool console_has_output(void)
{
    return standard_output.queued.size || standard_error.queued.size;
}

u64 console_bytes_sent(void)
{
    return bytes_sent;
}

void console_await_change(void)
{
    wait_on(&changes, NEVER);
}

void console_drain(void)
{
    while (console_has_output())
        console_await_change();
}

static size_t input_peek(struct file *file, struct iter *out)
{
    (void)file;
    size_t at = input.start;
    while (at < input.end) {
        size_t wanted = MIN(PAGE_SIZE - at % PAGE_SIZE, input.end - at);
        size_t count = iter_put(out, (u8 *)input.pages[at / PAGE_SIZE] + at % PAGE_SIZE, wanted);
        at += count;
        if (count < wanted)
            break;
    }
    return at - input.start;
}

static long input_read(struct file *file, struct iter *out, u64 *position)
{
    (void)position;
    if (!out->left)
        return 0;
    for (console_request_input(); input.start == input.end; console_request_input()) {
        int error = input.ended ? 0 : file_wait(file);
        if (error || input.ended)
            return error;
    }
    size_t done = input_peek(file, out);
    input.start += done;

    /* An edge-triggered watcher does not ask again. */
    if (!list_empty(&file->watchers))
        console_request_input();
    return count_or_error(done, -EFAULT);
}

static long output_write(struct file *file, struct iter *in, u64 *position)
{
    (void)position;
    struct output *output = file->private;
    size_t done = 0;
    while (in->left || (done && output->queued.size)) {
        int error = 0;
        if (output->queued.size) {
            error = file_wait(file);
        } else {
            size_t count = bytes_fill(&output->queued, in, OUTPUT_CAPACITY);
            output_flush(output);
            done += count;
            error = count ? 0 : -EFAULT;
        }
        if (error)
            return count_or_error(done, error);
    }
    return (long)done;
}

static unsigned input_poll(struct file *file)
{
    (void)file;
    return (input.start < input.end ? POLL_READABLE : 0) | (input.ended ? POLLHUP : 0);
}

static unsigned output_poll(struct file *file)
{
    const struct output *output = file->private;
    return output->queued.size ? 0 : POLL_WRITABLE;
}

static long console_ioctl(struct file *file, unsigned request, u64 argument)
{
    const struct output *output = file->private;
    if (request == F_GETPIPE_SZ)
        return PIPE_SIZE_SHOWN;
    if (request == F_SETPIPE_SZ)
        return argument <= PIPE_SIZE_SHOWN ? PIPE_SIZE_SHOWN : -EPERM;
    if (request != FIONREAD)
        return -ENOTTY;
    if (!output)
        console_request_input();
    return int_to_user(argument, (long)(output ? output->queued.size : input.end - input.start));
}

static const struct file_ops input_ops = {
    .read = input_read,
    .peek = input_peek,
    .poll = input_poll,
    .ioctl = console_ioctl,
};

static const struct file_ops output_ops = {
    .write = output_write,
    .poll = output_poll,
    .ioctl = console_ioctl,
};

bool console_is_input(const struct file *file)
{
    if (terminal && file->queue == &terminal->queue)
        return standard_output.device->terminal_input;
    return file->ops == &input_ops;
}

static void attach(struct file *file, int stream)
{
    file->ops = stream == 0 ? &input_ops : &output_ops;
    file->private = stream == 0 ? NULL : stream == 1 ? &standard_output : &standard_error;
    file->queue = &changes;
}

bool console_reopen(struct file *file)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        if (file->inode == inodes[stream]) {
            attach(file, stream);
            return true;
        }
    }
    return false;
}

static struct file *open_stream(int stream, bool is_terminal)
{
    if (is_terminal)
        return tty_open_console(stream == 2 ? &standard_error : NULL);
    struct file *file =
        file_create(NULL, NULL, stream ? O_WRONLY : O_RDONLY, S_IFIFO | 0666, "pipe");
    inodes[stream] = inode_get(file->inode);
    attach(file, stream);
    return file;
}

void console_init(void)
{
    struct virtio_device *stdio = virtio_find(MACHINE_ROLE_STDIO, NULL);
    struct virtio_device *errors = virtio_find(MACHINE_ROLE_STDERR, NULL);
    assert(stdio && errors);
    standard_output.device = stdio;
    standard_error.device = errors;
    stdio->service = errors->service = console_service;

    bool is_terminal[STREAM_COUNT] = {stdio->terminal_input, stdio->terminal, errors->terminal};
    if (is_terminal[0] || is_terminal[1] || is_terminal[2]) {
        struct output *screen = stdio->terminal ? &standard_output : &standard_error;
        terminal = tty_create_console(stdio, screen);

        /* The interrupt starts masked, and a resize must reach a program that never reads. */
        tty_refresh_size(terminal);
        interrupt_pending = true;
    }
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        fd_install(open_stream(stream, is_terminal[stream]), false);
}

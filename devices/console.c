#include "devices/console.h"

#include <errno.h>
#include <linux/virtio_ids.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "devices/stream.h"
#include "guest/abi/machine.h"

struct console {
    struct virtio virtio;
    struct stream input, output;
    uint64_t output_limit;
    struct console_size size;
    struct buffer *transcript;
};

static bool receive(struct console *console, struct virtq_chain *chain)
{
    struct virtio *device = &console->virtio;
    if (chain->readable.size > 0 || chain->writable.size == 0)
        return outcome_crash(device->outcome, "a console's receive buffer is not writable");
    ssize_t size =
        console->input.fd < 0 ? 0 : stream_transfer(&console->input, &chain->writable, false);
    if (size < 0 && errno == EAGAIN)
        return false;
    /* A terminal that has hung up, or a stdin that is open only for writing, has no more input. */
    if (size < 0 && errno != EIO && errno != EBADF)
        return outcome_fail(device->outcome, "cannot read stdin: %s", strerror(errno));
    virtq_finish(&device->queues[VIRTIO_RECEIVE], (uint64_t)MAX(size, 0));
    return true;
}

static bool write_failed(struct virtio *device)
{
    if (errno == EAGAIN)
        return false;
    if (device->path)
        return outcome_fail(device->outcome, "cannot hand over the files in %s: %s", device->path,
                            strerror(errno));
    if (errno == EPIPE || errno == ECONNRESET)
        outcome_end(device->outcome, OUTCOME_BROKEN_PIPE, 0);
    return outcome_fail(device->outcome, "cannot write the task's output: %s", strerror(errno));
}

static uint64_t output_room(const struct console *console)
{
    return console->output_limit -
           MIN(console->virtio.outcome->output_bytes, console->output_limit);
}

static void pass_over(struct console *console, struct span *span, uint64_t size)
{
    struct buffer *transcript = console->transcript;
    uint64_t kept = transcript ? MIN(size, CONSOLE_TRANSCRIPT_MAX + 1 - transcript->size) : 0;
    if (kept > 0) {
        span_take(span, buffer_reserve(transcript, kept), kept);
        buffer_commit(transcript, kept);
    }
    span_skip(span, size - kept);
}

/* Output is cut at exactly the limit, and the guest ends if it has more. */
static bool transmit(struct console *console, struct virtq_chain *chain)
{
    struct virtio *device = &console->virtio;
    struct span *rest = &chain->readable;
    uint32_t *progress = &device->registers.progress;
    if (chain->writable.size > 0 || *progress > rest->size)
        return outcome_crash(device->outcome, "a console's transmit buffer is writable, or shrank");
    span_skip(rest, *progress);

    bool counted = console->output_limit != CONSOLE_NO_LIMIT;
    uint64_t room = output_room(console);
    bool too_much = rest->size > room;
    span_truncate(rest, MIN(rest->size, room));
    while (rest->size > 0) {
        ssize_t size = stream_transfer(&console->output, rest, true);
        if (size < 0)
            return write_failed(device);
        pass_over(console, rest, (uint64_t)size);
        *progress += (uint32_t)size;
        virtio_charge(device, (uint64_t)size);
        if (counted)
            device->outcome->output_bytes += (uint64_t)size;
        if (rest->size > 0 && console->output.method != STREAM_FILE)
            return false;
    }
    if (too_much) {
        outcome_end(device->outcome, OUTCOME_OUTPUT_LIMIT, 0);
        return false;
    }
    *progress = 0;
    virtq_finish(&device->queues[VIRTIO_TRANSMIT], 0);
    return true;
}

static bool serve(struct virtio *device, unsigned queue, struct virtq_chain *chain)
{
    struct console *console = (struct console *)device;
    return queue == VIRTIO_RECEIVE ? receive(console, chain) : transmit(console, chain);
}

static void read_config(const struct virtio *device, union virtio_config *config)
{
    const struct console *console = (const struct console *)device;
    config->console.cols = console->size.columns;
    config->console.rows = console->size.rows;
}

void console_record(struct virtio *device, struct buffer *transcript)
{
    ((struct console *)device)->transcript = transcript;
}

void console_repeat(struct virtio *device, const struct buffer *transcript)
{
    const struct console *console = (struct console *)device;
    uint64_t size = MIN(transcript->size, output_room(console));
    device->outcome->output_bytes += size;
    if (!write_all(console->output.fd, transcript->data, size))
        write_failed(device);
    if (size < transcript->size)
        outcome_end(device->outcome, OUTCOME_OUTPUT_LIMIT, 0);
}

void console_resize(struct virtio *device, struct console_size size)
{
    ((struct console *)device)->size = size;
}

static const struct virtio_kind console_kind = {
    .id = VIRTIO_ID_CONSOLE,
    .queue_count = 2,
    .queue_size = MACHINE_CONSOLE_QUEUE_SIZE,
    .config_size = sizeof(struct virtio_console_config),
    .read_config = read_config,
    .serve = serve,
};

struct virtio *console_new(const char *role, int input, int output, uint64_t output_limit)
{
    struct console *console = xcalloc(1, sizeof *console);
    console->virtio.kind = &console_kind;
    console->virtio.features = 1ULL << VIRTIO_CONSOLE_F_SIZE;
    console->virtio.role = role;
    console->input.fd = console->virtio.fds[VIRTIO_RECEIVE] = input;
    console->output.fd = console->virtio.fds[VIRTIO_TRANSMIT] = output;
    console->output_limit = output_limit;
    return &console->virtio;
}

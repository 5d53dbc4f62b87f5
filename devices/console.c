#include "devices/console.h"

#include <errno.h>
#include <string.h>

#include "base/io.h"
#include "devices/stream.h"
#include "guest/abi/machine.h"

struct console {
    struct virtio virtio;
    enum stream_method input, output;
    uint64_t output_limit;
    struct buffer *transcript;
};

static bool receive(struct virtio *device, struct virtq_chain *chain)
{
    struct console *console = (struct console *)device;
    if (chain->readable.size > 0 || chain->writable.size == 0)
        return outcome_crash(device->outcome, "a console's receive buffer is not writable");
    int fd = device->fds[VIRTIO_RECEIVE];
    ssize_t size = fd < 0 ? 0 : stream_transfer(fd, &console->input, &chain->writable, false);
    if (size < 0 && errno == EAGAIN)
        return false;
    /* A terminal that has hung up, or a stdin that is open only for writing, has no more input. */
    if (size < 0 && errno != EIO && errno != EBADF)
        return outcome_fail(device->outcome, "cannot read stdin: %s", strerror(errno));
    chain->written = (uint64_t)MAX(size, 0);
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
    uint64_t limit = console->output_limit;
    return limit - MIN(console->virtio.outcome->output_bytes, limit);
}

static void pass_over(struct console *console, struct span *span, uint64_t size)
{
    struct buffer *transcript = console->transcript;
    uint64_t kept = transcript ? MIN(size, CONSOLE_TRANSCRIPT_MAX + 1 - transcript->size) : 0;
    if (kept > 0) {
        span_take(span, buffer_reserve(transcript, kept), kept);
        buffer_commit(transcript, kept);
    }
    span_take(span, NULL, size - kept);
}

/* Output is cut at exactly the limit, and the guest ends if it has more. */
static bool transmit(struct virtio *device, struct virtq_chain *chain)
{
    struct console *console = (struct console *)device;
    struct span *rest = &chain->readable;
    uint32_t *progress = &device->registers.progress;
    if (chain->writable.size > 0 || !span_take(rest, NULL, *progress))
        return outcome_crash(device->outcome, "a console's transmit buffer is writable, or shrank");

    bool too_much = rest->size > output_room(console);
    span_truncate(rest, output_room(console));
    while (rest->size > 0) {
        ssize_t size = stream_transfer(device->fds[VIRTIO_TRANSMIT], &console->output, rest, true);
        if (size < 0)
            return write_failed(device);
        pass_over(console, rest, (uint64_t)size);
        *progress += (uint32_t)size;
        chain->moved += (uint64_t)size;
        if (console->output_limit != CONSOLE_NO_LIMIT)
            device->outcome->output_bytes += (uint64_t)size;
        if (rest->size > 0 && console->output != STREAM_FILE)
            return false;
    }
    if (too_much)
        outcome_end(device->outcome, OUTCOME_OUTPUT_LIMIT, 0);
    *progress = 0;
    return !too_much;
}

void console_record(struct virtio *device, struct buffer *transcript)
{
    ((struct console *)device)->transcript = transcript;
}

void console_repeat(struct virtio *device, const struct buffer *transcript)
{
    uint64_t size = MIN(transcript->size, output_room((struct console *)device));
    device->outcome->output_bytes += size;
    if (!write_all(device->fds[VIRTIO_TRANSMIT], transcript->data, size))
        write_failed(device);
    if (size < transcript->size)
        outcome_end(device->outcome, OUTCOME_OUTPUT_LIMIT, 0);
}

void console_resize(struct virtio *device, struct console_size size)
{
    device->config.console =
        (struct virtio_console_config){.cols = size.columns, .rows = size.rows};
}

static const struct virtio_kind console_kind = {
    .id = VIRTIO_ID_CONSOLE,
    .queue_count = 2,
    .queue_size = MACHINE_CONSOLE_QUEUE_SIZE,
    .config_size = sizeof(struct virtio_console_config),
    .meter = METER_DISK, /* only exports are throttled */
    .serve = {receive, transmit},
};

struct virtio *console_new(const char *role, int input, int output, uint64_t output_limit)
{
    struct console *console = virtio_new(sizeof *console, &console_kind, role, input, output);
    console->virtio.features = 1ULL << VIRTIO_CONSOLE_F_SIZE;
    console->output_limit = output_limit;
    return &console->virtio;
}

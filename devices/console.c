#include "devices/console.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/time.h>

#include "base/io.h"
#include "guest/abi/machine.h"

#define GUARD_US 1000

/*
 * How to read or write a stream without waiting. Its flags belong to whoever shares it too, so
 * O_NONBLOCK is not ours to set.
 */
enum stream_method {
    STREAM_UNKNOWN,
    STREAM_FILE,    /* never waits for another process */
    STREAM_NOWAIT,  /* takes RWF_NOWAIT: a socket, or on recent kernels a pipe */
    STREAM_GUARDED, /* anything else: poll first, and have SIGALRM cut a wait short */
};

struct console {
    struct virtio virtio;
    enum stream_method methods[VIRTIO_QUEUES_MAX];
    uint64_t output_limit;
    struct buffer *transcript;
};

static ssize_t transfer(int fd, const struct span *span, bool writing, int flags)
{
    ssize_t moved = (writing ? pwritev2 : preadv2)(fd, span->pieces, span->count, -1, flags);
    if (moved < 0 && errno == EINTR)
        errno = EAGAIN;
    return moved;
}

static ssize_t transfer_guarded(int fd, const struct span *span, bool writing)
{
    struct pollfd wanted = {.fd = fd, .events = writing ? POLLOUT : POLLIN};
    if (ppoll(&wanted, 1, &(struct timespec){0}, NULL) <= 0) {
        errno = EAGAIN;
        return -1;
    }
    /* It repeats, in case the first signal comes before the call. */
    setitimer(ITIMER_REAL, &(struct itimerval){{0, GUARD_US}, {0, GUARD_US}}, NULL);
    ssize_t moved = transfer(fd, span, writing, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL); /* cannot fail, so errno stays */
    return moved;
}

/* As readv or writev, with EAGAIN for "not now". SIGALRM needs a handler without SA_RESTART. */
static ssize_t move(struct virtio *device, unsigned queue, const struct span *span)
{
    enum stream_method *method = &((struct console *)device)->methods[queue];
    int fd = device->fds[queue];
    if (*method == STREAM_UNKNOWN) {
        mode_t mode = file_status(fd).st_mode;
        *method = S_ISREG(mode) || S_ISBLK(mode) ? STREAM_FILE : STREAM_NOWAIT;
    }
    if (*method != STREAM_GUARDED) {
        ssize_t moved =
            transfer(fd, span, queue == VIRTIO_TRANSMIT, *method == STREAM_NOWAIT ? RWF_NOWAIT : 0);
        if (moved >= 0 || errno != EOPNOTSUPP)
            return moved;
        *method = STREAM_GUARDED;
    }
    return transfer_guarded(fd, span, queue == VIRTIO_TRANSMIT);
}

static bool receive(struct virtio *device, struct virtq_chain *chain)
{
    if (chain->readable.size > 0 || chain->writable.size == 0)
        return outcome_crash(device->outcome, "a console's receive buffer is not writable");
    ssize_t size =
        device->fds[VIRTIO_RECEIVE] < 0 ? 0 : move(device, VIRTIO_RECEIVE, &chain->writable);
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
        ssize_t size = move(device, VIRTIO_TRANSMIT, rest);
        if (size < 0)
            return write_failed(device);
        pass_over(console, rest, (uint64_t)size);
        *progress += (uint32_t)size;
        chain->moved += (uint64_t)size;
        if (console->output_limit != CONSOLE_NO_LIMIT)
            device->outcome->output_bytes += (uint64_t)size;
        if (rest->size > 0 && console->methods[VIRTIO_TRANSMIT] != STREAM_FILE)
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

/*
 * A console passes bytes between the guest's buffers and a host stream, without looking at them.
 * It keeps none in between, so a slow reader holds the guest's buffer back and costs no memory.
 *
 * The output limit is enforced here, in transmit.
 */
#include "devices/console.h"

#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>

#include "base/io.h"
#include "guest/abi/machine.h"

#define GUARD_US 1000

/*
 * How to read or write a stream without ever waiting for it, which is found out by use. The stream
 * may be the user's terminal or a shell's pipe, whose flags belong to whoever shares it too, so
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
    enum stream_method input_method, output_method;
    uint64_t output_limit;
    uint64_t uncounted; /* so many of the next bytes do not count against it */
    uint64_t moved[VIRTIO_QUEUES_MAX];
    struct buffer *transcript; /* or NULL */
};

static const struct virtio_kind console_kind;

static struct console *console_of(struct virtio *device)
{
    assert(device->kind == &console_kind);
    return (struct console *)device;
}

/* `direction` is POLLIN to read, and POLLOUT to write. */
static ssize_t transfer(int fd, const struct span *span, short direction, int flags)
{
    ssize_t moved;
    if (direction == POLLOUT)
        moved = pwritev2(fd, span->pieces, span->count, -1, flags);
    else
        moved = preadv2(fd, span->pieces, span->count, -1, flags);

    if (moved < 0 && errno == EINTR)
        errno = EAGAIN;
    return moved;
}

/* Even after poll the call may block: another reader may be quicker, or the room too small. */
static ssize_t transfer_guarded(int fd, const struct span *span, short direction)
{
    struct pollfd wanted = {.fd = fd, .events = direction};
    if (ppoll(&wanted, 1, &(struct timespec){0}, NULL) <= 0) {
        errno = EAGAIN;
        return -1;
    }

    /* The signal is the whole process's, and goes to the one thread that does not block it. */
    sigset_t usual = signal_mask(SIG_UNBLOCK, SIGALRM);

    /* It repeats, in case the first signal comes before the call. */
    const struct itimerval guard = {.it_interval.tv_usec = GUARD_US, .it_value.tv_usec = GUARD_US};
    setitimer(ITIMER_REAL, &guard, NULL);
    ssize_t moved = transfer(fd, span, direction, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL); /* cannot fail, so errno stays */

    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return moved;
}

/* As readv or writev, with EAGAIN for "not now". SIGALRM needs a handler without SA_RESTART. */
static ssize_t move(int fd, enum stream_method *method, const struct span *span, short direction)
{
    if (*method == STREAM_UNKNOWN) {
        mode_t mode = file_status(fd).st_mode;
        *method = S_ISREG(mode) || S_ISBLK(mode) ? STREAM_FILE : STREAM_NOWAIT;
    }

    if (*method == STREAM_FILE)
        return transfer(fd, span, direction, 0);

    if (*method == STREAM_NOWAIT) {
        ssize_t moved = transfer(fd, span, direction, RWF_NOWAIT);
        if (moved >= 0 || errno != EOPNOTSUPP)
            return moved;
        *method = STREAM_GUARDED;
    }
    return transfer_guarded(fd, span, direction);
}

/* A buffer that is used with nothing written is the end of the input. */
static bool receive(struct virtio *device, struct virtq_chain *chain)
{
    if (chain->readable.size > 0 || chain->writable.size == 0)
        return outcome_crash(device->outcome, "a console's receive buffer is not writable");

    int fd = device->fds[VIRTIO_RECEIVE];
    if (fd < 0)
        return true;

    ssize_t size = move(fd, &console_of(device)->input_method, &chain->writable, POLLIN);
    if (size >= 0) {
        chain->written = (uint64_t)size;
        console_of(device)->moved[VIRTIO_RECEIVE] += (uint64_t)size;
        return true;
    }
    if (errno == EAGAIN)
        return false;

    /* A terminal that has hung up, or a stdin that is open only for writing, has no more input. */
    if (errno == EIO || errno == EBADF)
        return true;
    return outcome_fail(device->outcome, "cannot read stdin: %s", strerror(errno));
}

/* Ends the task, unless the stream is only full for now. */
static void handle_failed_write(struct virtio *device, int cause)
{
    if (cause == EAGAIN)
        return;

    struct outcome *outcome = device->outcome;
    if (device->path)
        outcome_explain(outcome, OUTCOME_FAILED, "cannot hand over the files in %s: %s",
                        device->path, strerror(cause));
    else if (cause == EPIPE || cause == ECONNRESET)
        outcome_end(outcome, OUTCOME_BROKEN_PIPE, 0);
    else
        outcome_explain(outcome, OUTCOME_FAILED, "cannot write the task's output: %s",
                        strerror(cause));
}

static uint64_t output_room(const struct console *console)
{
    uint64_t limit = console->output_limit;
    uint64_t left = limit - MIN(console->virtio.outcome->output_bytes, limit);
    return left + MIN(console->uncounted, UINT64_MAX - left);
}

static void count_output(struct console *console, uint64_t size)
{
    console->moved[VIRTIO_TRANSMIT] += size;

    uint64_t free_of_charge = MIN(size, console->uncounted);
    console->uncounted -= free_of_charge;
    if (console->output_limit != CONSOLE_NO_LIMIT)
        console->virtio.outcome->output_bytes += size - free_of_charge;
}

/* Moves past bytes that have been written, and adds them to the transcript if there is one. */
static void pass_over(struct buffer *transcript, struct span *span, uint64_t size)
{
    /* One byte over the limit is kept, to show that there were too many. */
    uint64_t kept = 0;
    if (transcript)
        kept = MIN(size, CONSOLE_TRANSCRIPT_MAX + 1 - transcript->size);

    if (kept > 0) {
        span_take(span, buffer_reserve(transcript, kept), kept);
        buffer_commit(transcript, kept);
    }
    span_take(span, NULL, size - kept);
}

/* Writes as much of the chain's readable part as the stream takes now. True if that is all. */
static bool write_what_fits(struct console *console, struct virtq_chain *chain)
{
    struct virtio *device = &console->virtio;
    struct span *rest = &chain->readable;

    while (rest->size > 0) {
        ssize_t size = move(device->fds[VIRTIO_TRANSMIT], &console->output_method, rest, POLLOUT);
        if (size < 0) {
            handle_failed_write(device, errno);
            return false;
        }

        pass_over(console->transcript, rest, (uint64_t)size);
        device->registers.progress += (uint32_t)size;
        chain->moved += (uint64_t)size;
        count_output(console, (uint64_t)size);

        /* After a short write, anything but a file is full. */
        if (console->output_method != STREAM_FILE)
            break;
    }
    return rest->size == 0;
}

/* Output is cut at exactly the limit, and the guest ends if it has more. */
static bool transmit(struct virtio *device, struct virtq_chain *chain)
{
    struct console *console = console_of(device);
    struct span *rest = &chain->readable;

    /* An earlier call may have written a part. The guest may have changed the chain since. */
    uint32_t already_written = device->registers.progress;
    if (chain->writable.size > 0 || rest->size < already_written)
        return outcome_crash(device->outcome, "a console's transmit buffer is writable, or shrank");
    span_take(rest, NULL, already_written);

    bool too_much = rest->size > output_room(console);
    span_truncate(rest, output_room(console));
    if (!write_what_fits(console, chain))
        return false;
    device->registers.progress = 0;

    if (too_much) {
        outcome_end(device->outcome, OUTCOME_OUTPUT_LIMIT, 0);
        return false;
    }
    return true;
}

uint64_t console_bytes_moved(struct virtio *device, unsigned queue)
{
    return console_of(device)->moved[queue];
}

void console_leave_uncounted(struct virtio *device, uint64_t size)
{
    console_of(device)->uncounted = size;
}

void console_record(struct virtio *device, struct buffer *transcript)
{
    console_of(device)->transcript = transcript;
}

void console_repeat(struct virtio *device, const struct buffer *transcript)
{
    struct console *console = console_of(device);
    uint64_t size = MIN(transcript->size, output_room(console));
    count_output(console, size);

    if (!write_all(device->fds[VIRTIO_TRANSMIT], transcript->data, size))
        handle_failed_write(device, errno);
    if (size < transcript->size)
        outcome_end(device->outcome, OUTCOME_OUTPUT_LIMIT, 0);
}

void console_resize(struct virtio *device, struct console_size size)
{
    device->config.console =
        (struct virtio_console_config){.cols = size.columns, .rows = size.rows};
    virtio_announce_config(device);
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
    console->virtio.features = VIRTIO_FEATURE(VIRTIO_CONSOLE_F_SIZE);
    console->output_limit = output_limit;
    return &console->virtio;
}

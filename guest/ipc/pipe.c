/* Pipes and FIFOs. A pipe hangs on its inode for as long as any file has it open. */
#include "guest/ipc/pipe.h"

#include <asm/ioctls.h>
#include <linux/limits.h>
#include <linux/stat.h>

#include "guest/fs/special.h"
#include "guest/ipc/console.h"
#include "guest/ipc/stream.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/proc/signal.h"

#define CAPACITY_DEFAULT (64 * KIB)
#define CAPACITY_MAX     MIB

struct pipe {
    struct link link; /* in `pipes` */
    struct bytes data;
    size_t capacity;
    unsigned readers, writers;
    u64 read_opens, write_opens; /* ever, so that a brief visit is not missed */
    struct wait_queue queue;
};

static struct list pipes;

bool pipes_hold_last_data(void)
{
    list_for_each (pipe, &pipes, struct pipe, link)
        if (pipe->data.size && !pipe->writers)
            return true;
    return false;
}

static size_t pipe_room(const struct pipe *pipe)
{
    return pipe->capacity - pipe->data.size;
}

static long pipe_receive(struct pipe *pipe, struct iter *out, bool nonblocking)
{
    if (!out->left)
        return 0;
    while (!pipe->data.size) {
        if (!pipe->writers)
            return 0;
        int error = nonblocking ? -EAGAIN : wait_on(&pipe->queue, NEVER);
        if (error)
            return error;
    }
    bool was_full = pipe_room(pipe) < PIPE_BUF;
    size_t count = bytes_drain(&pipe->data, out, SIZE_MAX);
    if (was_full)
        wake_all(&pipe->queue, POLL_WRITABLE);
    return count_or_error(count, -EFAULT);
}

/* Waits for `needed` bytes of room, which is at most PIPE_BUF. */
static int pipe_await_room(struct pipe *pipe, size_t needed, bool nonblocking)
{
    while (pipe->readers && pipe_room(pipe) < needed) {
        int error = nonblocking ? -EAGAIN : wait_on(&pipe->queue, NEVER);
        if (error)
            return error;
    }
    if (pipe->readers)
        return 0;
    signal_self(SIGPIPE);
    return -EPIPE;
}

static long pipe_send(struct pipe *pipe, struct iter *in, bool nonblocking)
{
    size_t done = 0;
    while (in->left) {
        int error = pipe_await_room(pipe, MIN(in->left, PIPE_BUF), nonblocking);
        if (error)
            return count_or_error(done, error);
        size_t count = bytes_fill(&pipe->data, in, pipe_room(pipe));
        if (!count)
            return count_or_error(done, -EFAULT);
        done += count;
        wake_all(&pipe->queue, POLL_READABLE);
    }
    return (long)done;
}

static long pipe_read(struct file *file, struct iter *out, u64 *position)
{
    (void)position;
    return pipe_receive(file->private, out, file->flags & O_NONBLOCK);
}

static size_t pipe_peek(struct file *file, struct iter *out)
{
    const struct pipe *pipe = file->private;
    return bytes_peek(&pipe->data, 0, out, SIZE_MAX);
}

static long pipe_write(struct file *file, struct iter *in, u64 *position)
{
    (void)position;
    return pipe_send(file->private, in, file->flags & O_NONBLOCK);
}

static unsigned pipe_poll(struct file *file)
{
    const struct pipe *pipe = file->private;
    unsigned events = 0;
    if (file_is_readable(file)) {
        events |= pipe->data.size ? POLL_READABLE : 0;
        events |= !pipe->writers && file->position != pipe->write_opens ? POLLHUP : 0;
    }
    if (file_is_writable(file)) {
        events |= pipe_room(pipe) >= PIPE_BUF ? POLL_WRITABLE : 0;
        events |= pipe->readers ? 0 : POLLERR;
    }
    return events;
}

static long pipe_resize(struct pipe *pipe, u32 wanted)
{
    if (wanted > CAPACITY_MAX)
        return wanted > 1U << 31 ? -EINVAL : -EPERM;
    size_t capacity = PAGE_SIZE;
    while (capacity < wanted)
        capacity *= 2;
    if (capacity < pipe->data.size)
        return -EBUSY;
    pipe->capacity = capacity;
    wake_all(&pipe->queue, POLL_WRITABLE);
    return (long)capacity;
}

static long pipe_ioctl(struct file *file, unsigned request, u64 argument)
{
    struct pipe *pipe = file->private;
    switch (request) {
    case FIONREAD:
        return int_to_user(argument, (long)pipe->data.size);
    case F_GETPIPE_SZ:
        return (long)pipe->capacity;
    case F_SETPIPE_SZ:
        return pipe_resize(pipe, (u32)argument);
    default:
        return -ENOTTY;
    }
}

static void pipe_release(struct file *file)
{
    struct pipe *pipe = file->private;
    pipe->readers -= file_is_readable(file);
    pipe->writers -= file_is_writable(file);
    if (!pipe->readers && !pipe->writers) {
        *inode_attachment(file->inode) = NULL;
        bytes_drop(&pipe->data, SIZE_MAX);
        list_remove(&pipes, &pipe->link);
        kfree(pipe);
    } else if (!pipe->readers || !pipe->writers) {
        wake_all(&pipe->queue, 0);
    }
}

static const struct file_ops pipe_ops = {
    .read = pipe_read,
    .write = pipe_write,
    .peek = pipe_peek,
    .poll = pipe_poll,
    .ioctl = pipe_ioctl,
    .release = pipe_release,
};

static struct pipe *pipe_attach(struct file *file)
{
    struct pipe *pipe = *inode_attachment(file->inode);
    if (!pipe) {
        pipe = *inode_attachment(file->inode) = kalloc(sizeof *pipe);
        pipe->capacity = CAPACITY_DEFAULT;
        list_append(&pipes, &pipe->link);
    }
    file->ops = &pipe_ops;
    file->private = pipe;
    file->queue = &pipe->queue;
    pipe->readers += file_is_readable(file);
    pipe->read_opens += file_is_readable(file);
    pipe->writers += file_is_writable(file);
    pipe->write_opens += file_is_writable(file);
    return pipe;
}

/* Waits until the other end has been opened once more. */
static int await_partner(struct pipe *pipe, const u64 *opens)
{
    int error = 0;
    for (u64 before = *opens; *opens == before; error = wait_on(&pipe->queue, NEVER)) {
        if (error)
            return error;
    }
    return 0;
}

int fifo_open(struct file *file)
{
    if (console_reopen(file))
        return 0;
    if (!file_is_readable(file) && !file_is_writable(file))
        return -EINVAL;
    struct pipe *pipe = pipe_attach(file);
    if ((file_is_readable(file) && pipe->readers == 1) ||
        (file_is_writable(file) && pipe->writers == 1))
        wake_all(&pipe->queue, 0);
    /* Only a FIFO that has a name waits for its other end. */
    if (!file_is_named(file) || (pipe->readers && pipe->writers))
        return 0;

    int error = 0;
    if (!(file->flags & O_NONBLOCK))
        error = await_partner(pipe, pipe->readers ? &pipe->write_opens : &pipe->read_opens);
    else if (pipe->readers)
        file->position = pipe->write_opens; /* no POLLHUP until a writer has come and gone */
    else
        error = -ENXIO;
    if (error) {
        pipe_release(file);
        file->ops = NULL;
    }
    return error;
}

SYSCALL(pipe2, uaddr fds, unsigned flags)
{
    if (flags & ~(unsigned)(O_CLOEXEC | O_NONBLOCK))
        return -EINVAL;
    unsigned status = flags & O_NONBLOCK;
    struct file *reader = file_create(&pipe_ops, NULL, O_RDONLY | status, S_IFIFO | 0600, "pipe");
    struct file *writer = file_create_twin(reader, O_WRONLY | status);
    pipe_attach(reader);
    pipe_attach(writer);
    return fd_install_pair(reader, writer, flags & O_CLOEXEC, fds);
}

SYSCALL(pipe, uaddr fds)
{
    return sys_pipe2(fds, 0);
}

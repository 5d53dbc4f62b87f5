/*
 * Moving bytes from one descriptor to another, through a buffer of the kernel's.
 *
 * The destination may take less than was read, and the rest must not be lost or waited for. A file
 * is simply set back. A pipe is peeked at, and only what was written is then read from it. Only
 * from a socket or a terminal are bytes taken for good, and then no more than a pipe is sure to
 * hold.
 */
#include "guest/fs/cache.h"
#include "guest/fs/fd.h"
#include "guest/fs/regular.h"
#include "guest/ipc/stream.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/mm/page.h"
#include "guest/mm/user.h"
#include "guest/net/net.h"
#include "guest/proc/signal.h"

#define CHUNK_MAX (64 * KIB)
/* So that other threads get a turn. Every caller must expect a short count anyway. */
#define CALL_MAX (64 * MIB)

#define SPLICE_F_NONBLOCK 2U
#define SPLICE_F_ALL      15U

struct end {
    struct file *file;
    uaddr given; /* where the caller keeps the position, or 0 for the file's own */
    u64 position;
};

static int end_open(struct end *end, struct file *file, uaddr given)
{
    *end = (struct end){file, given, file->position};
    if (!given)
        return 0;
    if (!file->ops->seek)
        return -ESPIPE;
    if (copy_from_user(&end->position, given, sizeof end->position))
        return -EFAULT;
    return end->position > FILE_SIZE_MAX ? -EINVAL : 0;
}

static int end_close(const struct end *end)
{
    if (end->given)
        return copy_to_user(end->given, &end->position, sizeof end->position);
    end->file->position = end->position;
    return 0;
}

static u64 *position_of(struct end *end)
{
    return end->file->ops->seek ? &end->position : NULL;
}

static bool is_pipe(const struct end *end)
{
    return S_ISFIFO(end->file->inode->mode);
}

static int wait_for(struct file *file, unsigned event, bool may_wait)
{
    while (!file_ready(file, event | POLLERR | POLLHUP)) {
        if (!may_wait)
            return -EAGAIN;
        int error = wait_on(file->queue, NEVER);
        if (error)
            return error;
    }
    return 0;
}

/* What has been taken from a stream cannot be put back, so this waits until all of it is written.
 */
static long write_taken(struct end *to, char *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        struct iter in = iter_of_kernel(bytes + done, size - done);
        long count = file_write(to->file, &in, position_of(to));
        if (count == -EAGAIN)
            count = wait_for(to->file, POLLOUT, true);
        if (count < 0)
            return (long)done ?: count;
        done += (size_t)count;
    }
    return (long)done;
}

/* Reads or writes as far as can be done at once. It does not sleep, so no one else sees the flag.
 */
static long move_at_once(struct file *file, struct iter *iter, u64 *position, bool write)
{
    unsigned flags = file->flags;
    file->flags |= O_NONBLOCK;
    long count = write ? file_write(file, iter, position) : file_read(file, iter, position);
    file->flags = flags;
    return count;
}

/* A pipe takes what it has room for, once it has any. */
static long write_some(struct end *to, struct iter *in)
{
    struct file *file = to->file;
    if (!is_pipe(to) || file->flags & O_NONBLOCK)
        return file_write(file, in, position_of(to));

    int error = wait_for(file, POLLOUT, true);
    if (error)
        return error;
    return move_at_once(file, in, NULL, true);
}

/* Writes what it can of a pipe's data, and leaves that in the pipe. */
static long copy_from_pipe(struct file *pipe, struct end *to, char *buffer, size_t size)
{
    struct iter iter = iter_of_kernel(buffer, size);
    size = pipe->ops->peek(pipe, &iter);
    if (!size)
        return 0;

    iter = iter_of_kernel(buffer, size);
    return move_at_once(to->file, &iter, position_of(to), true);
}

static long move_from_pipe(struct file *pipe, struct end *to, char *buffer, size_t size)
{
    long count = copy_from_pipe(pipe, to, buffer, size);
    if (count <= 0)
        return count;

    struct iter written = iter_of_kernel(buffer, (size_t)count);
    return file_read(pipe, &written, NULL);
}

static long move_chunk(struct end *from, struct end *to, char *buffer, size_t size)
{
    if (from->file->ops->peek)
        return move_from_pipe(from->file, to, buffer, size);

    struct iter iter = iter_of_kernel(buffer, size);
    u64 start = from->position;
    long count = file_read(from->file, &iter, position_of(from));
    if (count <= 0)
        return count;
    if (!from->file->ops->seek)
        return write_taken(to, buffer, (size_t)count);

    iter = iter_of_kernel(buffer, (size_t)count);
    count = write_some(to, &iter);
    from->position = start + (u64)MAX(count, 0);
    return count;
}

static size_t chunk_size(const struct end *from, const struct end *to)
{
    /* A pipe that polls as writable has room for a page, and the caller may be the one to empty it.
     */
    if (is_pipe(to) && !from->file->ops->seek && !from->file->ops->peek)
        return PAGE_SIZE;
    /* A larger buffer needs adjacent pages, which are not worth running out of memory for. */
    return pages_free() + cache_evictable_pages > pages_total() / 2 ? CHUNK_MAX : PAGE_SIZE;
}

static long move(struct end *from, struct end *to, size_t size)
{
    size_t chunk = MIN(size, chunk_size(from, to));
    char *buffer = kalloc(chunk);
    size_t done = 0;
    long count = 0;
    while (done < MIN(size, CALL_MAX)) {
        size_t wanted = MIN(size - done, chunk);
        count = move_chunk(from, to, buffer, wanted);
        done += (size_t)MAX(count, 0);
        if (count != (long)wanted || wait_for(from->file, POLLIN, false) ||
            (is_pipe(to) && wait_for(to->file, POLLOUT, false)) || signal_interrupts())
            break;
    }
    kfree(buffer);
    return end_close(from) ?: end_close(to) ?: (long)done ?: count;
}

static bool can_move(const struct file *in, const struct file *out)
{
    return in && out && file_is_readable(in) && file_is_writable(out);
}

SYSCALL(sendfile, int out_fd, int in_fd, uaddr offset, size_t size)
{
    SCOPED_FILE(in, in_fd);
    SCOPED_FILE(out, out_fd);
    if (!can_move(in, out))
        return -EBADF;
    struct end from, to;
    int error = end_open(&from, in, offset) ?: end_open(&to, out, 0);
    if (error)
        return error;
    if (S_ISDIR(in->inode->mode) || is_pipe(&from) || size > INT64_MAX ||
        (!is_pipe(&to) && (out->flags & O_APPEND || !in->ops->seek)))
        return -EINVAL;
    return move(&from, &to, size);
}

/* Waits until a pipe has data, or has ended, at the same time as the destination has room. */
static int wait_for_both(struct file *pipe, struct file *out, unsigned flags)
{
    bool to_pipe = S_ISFIFO(out->inode->mode);
    unsigned either = pipe->flags | (to_pipe ? out->flags : 0);
    bool waits_for_data = !(flags & SPLICE_F_NONBLOCK) && !(either & O_NONBLOCK);
    bool waits_for_room = to_pipe ? waits_for_data : !(out->flags & O_NONBLOCK);

    do {
        int error = wait_for(pipe, POLLIN, waits_for_data);
        if (error)
            return error;
        if (!(file_poll(pipe) & POLLIN))
            return 0;

        error = wait_for(out, POLLOUT, waits_for_room);
        if (error)
            return error;
    } while (!(file_poll(pipe) & POLLIN));
    return 0;
}

/* Waits for room in a pipe. The source is left to wait for itself, as it would in a read. */
static int wait_to_fill(struct file *in, struct file *pipe, unsigned flags)
{
    bool may_wait = !(flags & SPLICE_F_NONBLOCK) && !(pipe->flags & O_NONBLOCK);
    int error = wait_for(pipe, POLLOUT, may_wait);
    if (error)
        return error;

    /* On Linux only these sockets heed the flag. */
    if (!may_wait && net_is_unix_socket(in))
        return wait_for(in, POLLIN, false);
    return 0;
}

SYSCALL(splice, int in_fd, uaddr in_offset, int out_fd, uaddr out_offset, size_t size,
        unsigned flags)
{
    if (!size || flags & ~SPLICE_F_ALL)
        return size ? -EINVAL : 0;
    SCOPED_FILE(in, in_fd);
    SCOPED_FILE(out, out_fd);
    if (!can_move(in, out))
        return -EBADF;
    struct end from, to;
    int error = end_open(&from, in, in_offset) ?: end_open(&to, out, out_offset);
    if (error)
        return error;
    bool from_pipe = is_pipe(&from), to_pipe = is_pipe(&to);
    if ((!from_pipe && !to_pipe) || in->inode == out->inode || S_ISDIR(in->inode->mode) ||
        (!to_pipe && out->flags & O_APPEND))
        return -EINVAL;

    error = from_pipe ? wait_for_both(in, out, flags) : wait_to_fill(in, out, flags);
    if (error)
        return error;
    return move(&from, &to, size);
}

SYSCALL(tee, int in_fd, int out_fd, size_t size, unsigned flags)
{
    if (flags & ~SPLICE_F_ALL)
        return -EINVAL;
    if (!size)
        return 0;
    SCOPED_FILE(in, in_fd);
    SCOPED_FILE(out, out_fd);
    if (!can_move(in, out))
        return -EBADF;
    struct end to = {.file = out};
    if (!in->ops->peek || !is_pipe(&to) || in->inode == out->inode)
        return -EINVAL;

    int error = wait_for_both(in, out, flags);
    if (error)
        return error;

    size = MIN(size, CHUNK_MAX);
    char *buffer = kalloc(size);
    long count = copy_from_pipe(in, &to, buffer, size);
    kfree(buffer);
    return count;
}

/* Copies, where Linux would lend the pages. Unlike a write, it ends as soon as the pipe is full. */
SYSCALL(vmsplice, int fd, uaddr vector, size_t count, unsigned flags)
{
    if (flags & ~SPLICE_F_ALL)
        return -EINVAL;
    SCOPED_FILE(pipe, fd);
    if (!pipe)
        return -EBADF;
    struct iter iter;
    int error = iter_of_vector(&iter, vector, count);
    if (error || !iter.left)
        return error;
    if (!S_ISFIFO(pipe->inode->mode))
        return -EBADF;

    bool write = file_is_writable(pipe);
    error = wait_for(pipe, write ? POLLOUT : POLLIN, !(flags & SPLICE_F_NONBLOCK));
    if (error)
        return error;
    return move_at_once(pipe, &iter, NULL, write);
}

SYSCALL(copy_file_range, int in_fd, uaddr in_offset, int out_fd, uaddr out_offset, size_t size,
        unsigned flags)
{
    SCOPED_FILE(in, in_fd);
    SCOPED_FILE(out, out_fd);
    if (!in || !out)
        return -EBADF;
    if (!flags && (S_ISDIR(in->inode->mode) || S_ISDIR(out->inode->mode)))
        return -EISDIR;
    if (flags || !S_ISREG(in->inode->mode) || !S_ISREG(out->inode->mode))
        return -EINVAL;
    if (!can_move(in, out) || out->flags & O_APPEND)
        return -EBADF;
    if (in->ops != &regular_ops || out->ops != &regular_ops)
        return -EXDEV;
    struct end from, to;
    int error = end_open(&from, in, in_offset) ?: end_open(&to, out, out_offset);
    if (error)
        return error;
    size = MIN(size, in->inode->size - MIN(from.position, in->inode->size));
    if (in->inode == out->inode && from.position < to.position + size &&
        to.position < from.position + size)
        return -EINVAL;
    return move(&from, &to, size);
}

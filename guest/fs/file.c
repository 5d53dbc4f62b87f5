#include "guest/fs/file.h"

#include <linux/fs.h>

#include "guest/fs/lock.h"
#include "guest/fs/notify.h"
#include "guest/fs/open.h"
#include "guest/fs/regular.h"
#include "guest/ipc/ipc.h"
#include "guest/mm/heap.h"
#include "guest/proc/process.h"

struct file *file_allocate(struct dentry *dentry, const struct file_ops *ops, unsigned flags)
{
    struct file *file = kalloc(sizeof *file);
    file->ops = ops;
    file->references = 1;
    file->flags = flags & ~(unsigned)O_CLOEXEC;
    file->dentry = dentry_get(dentry);
    file->inode = dentry->inode;
    return file;
}

struct file *file_create(const struct file_ops *ops, void *private, unsigned flags, unsigned mode,
                         const char *kind)
{
    struct inode *inode = inode_create(&nameless_mount, mode);
    inode->uid = current->process->credentials.user.fs;
    inode->gid = current->process->credentials.group.fs;
    struct dentry *dentry = dentry_create(NULL, kind, inode);
    struct file *file = file_allocate(dentry, ops, flags);
    dentry_put(dentry);
    file->private = private;
    return file;
}

struct file *file_create_twin(const struct file *file, unsigned flags)
{
    struct file *twin = file_allocate(file->dentry, file->ops, flags);
    twin->private = file->private;
    twin->queue = file->queue;
    return twin;
}

struct file *file_create_memory(const char *name, u64 size)
{
    struct file *file = file_create(&regular_ops, NULL, O_RDWR | O_LARGEFILE, S_IFREG | 0777, name);
    file->inode->links = 0;
    inode_set_size(file->inode, size);
    return file;
}

struct file *file_get(struct file *file)
{
    file->references++;
    return file;
}

void file_put(struct file *file)
{
    if (--file->references)
        return;
    if (!list_empty(&file->watchers))
        epoll_forget(file);
    if (file->flags & FASYNC)
        async_set(file, false);
    locks_release(file->inode, file);
    if (file->ops && !(file->flags & O_PATH))
        notify(file->dentry, file_is_writable(file) ? IN_CLOSE_WRITE : IN_CLOSE_NOWRITE);
    if (file->ops && file->ops->release)
        file->ops->release(file);
    dentry_put(file->dentry);
    kfree(file);
}

bool file_is_readable(const struct file *file)
{
    unsigned mode = file->flags & (O_ACCMODE | O_PATH);
    return mode == O_RDONLY || mode == O_RDWR;
}

bool file_is_writable(const struct file *file)
{
    unsigned mode = file->flags & (O_ACCMODE | O_PATH);
    return mode == O_WRONLY || mode == O_RDWR;
}

bool file_is_named(const struct file *file)
{
    return file->inode->mount != &nameless_mount;
}

unsigned file_poll(struct file *file)
{
    return file->ops->poll ? file->ops->poll(file) : POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM;
}

static int poll_code(unsigned events)
{
    if (events & POLLMSG)
        return POLL_MSG;
    if (events & POLLIN)
        return POLL_IN;
    return events & POLLOUT ? POLL_OUT : POLL_HUP;
}

void file_signal_owner(const struct file *file, unsigned events)
{
    siginfo_t info = {.si_signo = SIGIO, .si_code = SI_KERNEL};
    if (file->signal) {
        info.si_signo = file->signal;
        info.si_code = poll_code(events);
        info.si_band = events;
        info.si_fd = file->signal_fd;
    }

    list_for_each (process, &processes, struct process, link) {
        if (!file->owner || (process->pid != file->owner && process->group != -file->owner))
            continue;

        /* Plain SIGIO says that the queue of real-time signals is full. */
        if (signal_send(process, NULL, &info))
            signal_process(process, SIGIO);
    }
}

static void count_transfer(size_t size, bool write)
{
    if (write) {
        USAGE_COUNT(writes, 1);
        USAGE_COUNT(bytes_written, size);
    } else {
        USAGE_COUNT(reads, 1);
        USAGE_COUNT(bytes_read, size);
    }
}

static long transfer(struct file *file, struct iter *iter, u64 *position, bool write)
{
    if (position && !file->ops->seek)
        return -ESPIPE;
    if (!(write ? file_is_writable(file) : file_is_readable(file)))
        return -EBADF;
    typeof(file->ops->read) move = write ? file->ops->write : file->ops->read;
    position = position ?: &file->position;
    if (!move || (file->ops->seek && *position + iter->left > FILE_SIZE_MAX))
        return -EINVAL;
    long count = move(file, iter, position);
    count_transfer((size_t)MAX(count, 0), write);
    if (count > 0)
        notify(file->dentry, write ? IN_MODIFY : IN_ACCESS);
    return count;
}

long file_read(struct file *file, struct iter *out, u64 *position)
{
    return transfer(file, out, position, false);
}

long file_write(struct file *file, struct iter *in, u64 *position)
{
    return transfer(file, in, position, true);
}

long file_seek_within(struct file *file, i64 offset, int whence, u64 size)
{
    if (whence != SEEK_SET && whence != SEEK_CUR && whence != SEEK_END)
        return -EINVAL;
    u64 position = (u64)offset + (whence == SEEK_CUR   ? file->position
                                  : whence == SEEK_END ? size
                                                       : 0);
    if (position > FILE_SIZE_MAX)
        return -EINVAL;
    file->position = position;
    return (long)position;
}

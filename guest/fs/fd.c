#include "guest/fs/fd.h"

#include <linux/close_range.h>

#include "guest/fs/fs.h"
#include "guest/fs/lock.h"
#include "guest/fs/special.h"
#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/proc/process.h"

#define TABLE_MIN 16U

static struct fd_table *own_table(void)
{
    return current->process->fds;
}

static unsigned fd_limit(void)
{
    return (unsigned)MIN(current->process->limits[RLIMIT_NOFILE].rlim_cur, FD_MAX);
}

static void make_room(struct fd_table *table, unsigned fd)
{
    if (fd < table->size)
        return;
    unsigned size = MAX(table->size, TABLE_MIN);
    while (size <= fd)
        size *= 2;
    struct descriptor *descriptors = kalloc(size * sizeof *descriptors);
    if (table->size)
        memcpy(descriptors, table->descriptors, table->size * sizeof *descriptors);
    kfree(table->descriptors);
    table->descriptors = descriptors;
    table->size = size;
}

struct fd_table *fd_table_create(void)
{
    struct fd_table *table = kalloc(sizeof *table);
    table->references = 1;
    return table;
}

struct fd_table *fd_table_inherit(bool share)
{
    struct fd_table *table = own_table();
    if (share) {
        table->references++;
        return table;
    }
    struct fd_table *copy = fd_table_create();
    for (unsigned fd = table->size; fd--;) {
        if (table->descriptors[fd].file) {
            make_room(copy, fd);
            copy->descriptors[fd] = table->descriptors[fd];
            file_get(copy->descriptors[fd].file);
        }
    }
    return copy;
}

void fd_table_leave(void)
{
    aio_forget();

    struct fd_table *table = own_table();
    if (!--table->references) {
        for (unsigned fd = 0; fd < table->size; fd++)
            fd_close((int)fd);
        kfree(table->descriptors);
        kfree(table);
    }
    current->process->fds = NULL;
}

static void unshare_table(void)
{
    struct fd_table *table = own_table();
    if (table->references > 1) {
        current->process->fds = fd_table_inherit(false);
        table->references--;
    }
}

void fs_exec(void)
{
    aio_forget();
    unshare_table();
    for (unsigned fd = 0; fd < own_table()->size; fd++)
        if (own_table()->descriptors[fd].close_on_exec)
            fd_close((int)fd);
}

unsigned fd_table_size(void)
{
    return own_table()->size;
}

struct descriptor *fd_find(const struct fd_table *table, int fd)
{
    bool open = table && (unsigned)fd < table->size && table->descriptors[fd].file;
    return open ? &table->descriptors[fd] : NULL;
}

struct file *fd_peek_any(int fd)
{
    const struct descriptor *descriptor = fd_find(own_table(), fd);
    return descriptor ? descriptor->file : NULL;
}

struct file *fd_peek(int fd)
{
    struct file *file = fd_peek_any(fd);
    return file && !(file->flags & O_PATH) ? file : NULL;
}

struct file *fd_get(int fd)
{
    struct file *file = fd_peek(fd);
    return file ? file_get(file) : NULL;
}

int fd_next_free(unsigned from)
{
    struct fd_table *table = own_table();
    while (fd_find(table, (int)table->lowest_free))
        table->lowest_free++;
    unsigned fd = MAX(from, table->lowest_free);
    while (fd_find(table, (int)fd))
        fd++;
    return fd < fd_limit() ? (int)fd : -EMFILE;
}

/* Passes an error in `fd` through. */
static int fill(int fd, struct file *file, bool close_on_exec)
{
    if (fd >= 0) {
        make_room(own_table(), (unsigned)fd);
        own_table()->descriptors[fd] = (struct descriptor){file_get(file), close_on_exec};
    }
    return fd;
}

int fd_install(struct file *file, bool close_on_exec)
{
    int fd = fill(fd_next_free(0), file, close_on_exec);
    file_put(file);
    return fd;
}

int fd_duplicate(struct file *file, unsigned from, bool close_on_exec)
{
    return from < fd_limit() ? fill(fd_next_free(from), file, close_on_exec) : -EINVAL;
}

int fd_close(int fd)
{
    struct fd_table *table = own_table();
    struct descriptor *descriptor = fd_find(table, fd);
    if (!descriptor)
        return -EBADF;
    struct file *file = descriptor->file;
    *descriptor = (struct descriptor){0};
    table->lowest_free = MIN(table->lowest_free, (unsigned)fd);
    if (!(file->flags & O_PATH))
        locks_release(file->inode, table);
    file_put(file);
    return 0;
}

SYSCALL(close, int fd)
{
    return fd_close(fd);
}

SYSCALL(close_range, unsigned first, unsigned last, unsigned flags)
{
    if (first > last || flags & ~(CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC))
        return -EINVAL;
    if (flags & CLOSE_RANGE_UNSHARE)
        unshare_table();
    for (unsigned fd = first; fd <= last && fd < own_table()->size; fd++) {
        struct descriptor *descriptor = fd_find(own_table(), (int)fd);
        if (descriptor && flags & CLOSE_RANGE_CLOEXEC)
            descriptor->close_on_exec = true;
        else
            fd_close((int)fd);
    }
    return 0;
}

SYSCALL(dup, int fd)
{
    struct file *file = fd_peek_any(fd);
    return file ? fill(fd_next_free(0), file, false) : -EBADF;
}

SYSCALL(dup3, int old, int new, unsigned flags)
{
    if (old == new || flags & ~(unsigned)O_CLOEXEC)
        return -EINVAL;
    struct file *file = fd_peek_any(old);
    if (!file || (unsigned)new >= fd_limit())
        return -EBADF;
    fd_close(new);
    return fill(new, file, flags);
}

SYSCALL(dup2, int old, int new)
{
    if (old == new)
        return fd_peek_any(old) ? new : -EBADF;
    return sys_dup3(old, new, 0);
}

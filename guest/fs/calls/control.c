/* fcntl and ioctl. */
#include <asm/ioctls.h>
#include <linux/fiemap.h>
#include <linux/fs.h>

#include "guest/fs/fd.h"
#include "guest/fs/lock.h"
#include "guest/fs/notify.h"
#include "guest/fs/regular.h"
#include "guest/ipc/ipc.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

#define SETTABLE_FLAGS ((unsigned)(O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME | FASYNC))

static int set_flags(struct file *file, unsigned mask, unsigned flags)
{
    if (mask & flags & ~file->flags & O_NOATIME && !user_owns(file->inode))
        return -EPERM;
    if (mask & (flags ^ file->flags) & FASYNC)
        async_set(file, flags & FASYNC);
    file->flags = (file->flags & ~mask) | (flags & mask);
    return 0;
}

static int set_owner(struct file *file, int owner)
{
    if (owner == INT32_MIN)
        return -EINVAL;
    if (owner > 0 && !process_find(owner))
        return -ESRCH;
    file->owner = owner;
    return 0;
}

/* A single thread cannot be the owner. */
static int control_owner(struct file *file, int command, uaddr argument)
{
    struct f_owner_ex owner = {file->owner < 0 ? F_OWNER_PGRP : F_OWNER_PID,
                               MAX(file->owner, -file->owner)};
    if (command == F_GETOWN_EX)
        return copy_to_user(argument, &owner, sizeof owner);
    if (copy_from_user(&owner, argument, sizeof owner))
        return -EFAULT;
    if (owner.pid < 0 || (owner.type != F_OWNER_PID && owner.type != F_OWNER_PGRP))
        return -EINVAL;
    return set_owner(file, owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid);
}

static long control_file(int fd, int command, u64 argument)
{
    SCOPED_FILE(file, fd);
    if (!file)
        return -EBADF;
    switch (command) {
    case F_SETFL:
        return set_flags(file, SETTABLE_FLAGS, (unsigned)argument);
    case F_GETLK:
    case F_SETLK:
    case F_SETLKW:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
        return locks_control(fd, file, command, argument);
    case F_ADD_SEALS:
    case F_GET_SEALS:
        return seals_control(file, command, (unsigned)argument);
    case F_GETPIPE_SZ:
    case F_SETPIPE_SZ:
        if (!S_ISFIFO(file->inode->mode) || !file->ops->ioctl)
            return -EBADF;
        return file->ops->ioctl(file, (unsigned)command, argument);
    case F_GETOWN:
        return file->owner;
    case F_SETOWN:
        return set_owner(file, (int)argument);
    case F_GETOWN_EX:
    case F_SETOWN_EX:
        return control_owner(file, command, argument);
    case F_GETSIG:
        return file->signal;
    case F_SETSIG:
        if (argument > SIGNAL_COUNT)
            return -EINVAL;
        file->signal = (int)argument;
        file->signal_fd = fd;
        return 0;
    case F_NOTIFY:
        return notify_by_signal(file, (u32)argument);
    case F_GETLEASE:
        return F_UNLCK;
    default:
        return -EINVAL;
    }
}

/* The commands here are those that O_PATH allows. */
SYSCALL(fcntl, int fd, int command, u64 argument)
{
    struct descriptor *descriptor = fd_find(current->process->fds, fd);
    if (!descriptor)
        return -EBADF;
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return fd_duplicate(descriptor->file, (unsigned)argument, command == F_DUPFD_CLOEXEC);
    case F_GETFD:
        return descriptor->close_on_exec ? FD_CLOEXEC : 0;
    case F_SETFD:
        descriptor->close_on_exec = argument & FD_CLOEXEC;
        return 0;
    case F_GETFL:
        return descriptor->file->flags;
    default:
        return control_file(fd, command, argument);
    }
}

static int switch_flag(struct file *file, unsigned flag, uaddr argument)
{
    int on;
    return copy_from_user(&on, argument, sizeof on) ?: set_flags(file, flag, on ? flag : 0);
}

static int put_int(uaddr argument, int value)
{
    return copy_to_user(argument, &value, sizeof value);
}

static int control_regular(const struct file *file, unsigned request, uaddr argument)
{
    switch (request) {
    case FIONREAD:
        return put_int(argument, (int)(file->inode->size - file->position));
    case FIGETBSZ:
        return put_int(argument, PAGE_SIZE);
    case FICLONE:
    case FICLONERANGE:
    case FS_IOC_FIEMAP:
        return -EOPNOTSUPP;
    default:
        return -ENOTTY;
    }
}

SYSCALL(ioctl, int fd, unsigned request, u64 argument)
{
    SCOPED_FILE(file, fd);
    if (!file)
        return -EBADF;
    switch (request) {
    case FIOCLEX:
    case FIONCLEX:
        return sys_fcntl(fd, F_SETFD, request == FIOCLEX ? FD_CLOEXEC : 0);
    case FIONBIO:
        return switch_flag(file, O_NONBLOCK, argument);
    case FIOASYNC:
        return switch_flag(file, FASYNC, argument);
    default:
        if (file->ops == &regular_ops)
            return control_regular(file, request, argument);
        return file->ops->ioctl ? file->ops->ioctl(file, request, argument) : -ENOTTY;
    }
}

#include <linux/signalfd.h>

#include "guest/ipc/stream.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/proc/signal.h"

static struct signalfd_siginfo describe(const siginfo_t *info)
{
    struct signalfd_siginfo record = {
        .ssi_signo = (u32)info->si_signo,
        .ssi_errno = info->si_errno,
        .ssi_code = info->si_code,
    };
    if (info->si_code == SI_TIMER) {
        record.ssi_tid = (u32)info->si_tid;
        record.ssi_overrun = (u32)info->si_overrun;
    } else {
        record.ssi_pid = (u32)info->si_pid;
        record.ssi_uid = info->si_uid;
    }
    if (info->si_code < 0) {
        record.ssi_int = info->si_int;
        record.ssi_ptr = (u64)info->si_ptr;
    } else if (info->si_signo == SIGCHLD && info->si_code > 0) {
        record.ssi_status = info->si_status;
        record.ssi_utime = (u64)info->si_utime;
        record.ssi_stime = (u64)info->si_stime;
    }
    return record;
}

static long signalfd_read(struct file *file, struct iter *out, u64 *position)
{
    (void)position;
    const u64 *mask = file->private;
    if (out->left < sizeof(struct signalfd_siginfo))
        return -EINVAL;
    size_t done = 0;
    while (out->left >= sizeof(struct signalfd_siginfo)) {
        siginfo_t info;
        if (!signal_take(*mask, &info)) {
            int error = done ? -EAGAIN : file_wait(file);
            if (error)
                return count_or_error(done, error);
            continue;
        }
        struct signalfd_siginfo record = describe(&info);
        if (iter_put(out, &record, sizeof record) != sizeof record)
            return count_or_error(done, -EFAULT);
        done += sizeof record;
    }
    return (long)done;
}

static unsigned signalfd_poll(struct file *file)
{
    const u64 *mask = file->private;
    return signals_queued() & *mask ? POLLIN : 0;
}

static void signalfd_release(struct file *file)
{
    kfree(file->private);
}

static const struct file_ops signalfd_ops = {
    .read = signalfd_read,
    .poll = signalfd_poll,
    .release = signalfd_release,
};

SYSCALL(signalfd4, int fd, uaddr mask_address, size_t mask_size, unsigned flags)
{
    u64 mask;
    if (mask_size != sizeof mask || flags & ~(unsigned)(SFD_CLOEXEC | SFD_NONBLOCK))
        return -EINVAL;
    if (copy_from_user(&mask, mask_address, sizeof mask))
        return -EFAULT;
    mask &= ~SIGNALS_UNBLOCKABLE;
    if (fd == -1) {
        u64 *kept = kalloc(sizeof *kept);
        *kept = mask;
        return fd_install_event(&signalfd_ops, kept, &signal_arrivals, flags, "[signalfd]");
    }
    struct file *file;
    int error = fd_get_kind(fd, &signalfd_ops, -EINVAL, &file);
    if (error)
        return error;
    *(u64 *)file->private = mask;
    wake_all(&signal_arrivals, POLLIN);
    file_put(file);
    return fd;
}

SYSCALL(signalfd, int fd, uaddr mask_address, size_t mask_size)
{
    return sys_signalfd4(fd, mask_address, mask_size, 0);
}

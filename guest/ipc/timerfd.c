/* timerfd. A periodic timer rests once it has fired, and the periods are counted when asked for. */
#include <linux/timerfd.h>

#include "guest/ipc/stream.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"

struct timerfd {
    struct timer timer;
    int clock;
    u64 deadline, interval;
    u64 ticks;
    struct wait_queue queue;
};

static void timerfd_fire(struct timer *timer)
{
    struct timerfd *self = container_of(timer, struct timerfd, timer);
    self->ticks++;
    wake_all(&self->queue, POLLIN);
}

/* Counts the periods that a timer which was due `late` ago has missed, and starts the next. */
static void resume(struct timerfd *self, u64 now, u64 late)
{
    self->ticks += late / self->interval;
    if (__builtin_add_overflow(now, self->interval - late % self->interval, &self->deadline))
        self->deadline = NEVER;
    timer_start(&self->timer, self->deadline);
}

static void catch_up(struct timerfd *self)
{
    if (self->timer.armed && !time_until(self->deadline)) {
        timer_cancel(&self->timer);
        timerfd_fire(&self->timer);
    }
    u64 now = clock_now();
    if (!self->timer.armed && self->ticks && self->interval)
        resume(self, now, now - self->deadline);
}

static void start(struct timerfd *self, u64 value, bool absolute)
{
    u64 now = 0;
    if (absolute)
        clock_read(self->clock, &now);
    if (value <= now && self->interval) {
        timerfd_fire(&self->timer);
        resume(self, clock_now(), now - value);
        return;
    }
    self->deadline = absolute ? deadline_at(self->clock, value) : deadline_after(value);
    timer_start(&self->timer, self->deadline);
}

static long timerfd_read(struct file *file, struct iter *out, u64 *position)
{
    (void)position;
    struct timerfd *self = file->private;
    if (out->left < sizeof(u64))
        return -EINVAL;
    for (catch_up(self); !self->ticks; catch_up(self)) {
        int error = file_wait(file);
        if (error)
            return error;
    }
    u64 ticks = self->ticks;
    self->ticks = 0;
    return iter_put(out, &ticks, sizeof ticks) == sizeof ticks ? (long)sizeof ticks : -EFAULT;
}

static unsigned timerfd_poll(struct file *file)
{
    const struct timerfd *self = file->private;
    return self->ticks || (self->timer.armed && !time_until(self->deadline)) ? POLLIN : 0;
}

static void timerfd_release(struct file *file)
{
    struct timerfd *self = file->private;
    timer_cancel(&self->timer);
    kfree(self);
}

static const struct file_ops timerfd_ops = {
    .read = timerfd_read,
    .poll = timerfd_poll,
    .release = timerfd_release,
};

SYSCALL(timerfd_create, int clock, unsigned flags)
{
    if (flags & ~(unsigned)(TFD_CLOEXEC | TFD_NONBLOCK) ||
        (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC && clock != CLOCK_BOOTTIME))
        return -EINVAL;
    struct timerfd *self = kalloc(sizeof *self);
    self->timer.fire = timerfd_fire;
    self->clock = clock;
    return fd_install_event(&timerfd_ops, self, &self->queue, flags, "[timerfd]");
}

static int setting_to_user(struct timerfd *self, uaddr address)
{
    catch_up(self);
    u64 left = self->timer.armed ? time_until(self->deadline) : 0;
    struct itimerspec setting = {timespec_from_ns(self->interval), timespec_from_ns(left)};
    return copy_to_user(address, &setting, sizeof setting);
}

SYSCALL(timerfd_settime, int fd, unsigned flags, uaddr new_setting, uaddr old_setting)
{
    struct itimerspec setting;
    u64 value, interval;
    if (copy_from_user(&setting, new_setting, sizeof setting))
        return -EFAULT;
    if (flags & ~(unsigned)(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET) ||
        timespec_to_ns(setting.it_value, &value) || timespec_to_ns(setting.it_interval, &interval))
        return -EINVAL;
    struct file *file;
    int error = fd_get_kind(fd, &timerfd_ops, -EINVAL, &file);
    if (error)
        return error;
    struct timerfd *self = file->private;
    if (old_setting)
        error = setting_to_user(self, old_setting);
    timer_cancel(&self->timer);
    self->ticks = 0;
    self->interval = interval;
    if (value)
        start(self, value, flags & TFD_TIMER_ABSTIME);
    file_put(file);
    return error;
}

SYSCALL(timerfd_gettime, int fd, uaddr setting)
{
    struct file *file;
    int error = fd_get_kind(fd, &timerfd_ops, -EINVAL, &file);
    if (error)
        return error;
    error = setting_to_user(file->private, setting);
    file_put(file);
    return error;
}

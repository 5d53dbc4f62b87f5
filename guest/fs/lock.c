#include "guest/fs/lock.h"

#include <linux/fs.h>

#include "guest/fs/fd.h"
#include "guest/fs/inode.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/heap.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

/* One past the last byte that can be locked. */
#define LOCK_END (FILE_SIZE_MAX + 1)
/* flock's locks do not meet the others, so they lock a byte that no range can reach. */
#define FLOCK_BYTE (LOCK_END + 1)
#define NO_PID     (-1)
/* How long a cycle of waiting processes is still found, as on Linux. */
#define CYCLE_MAX 10

struct lock {
    struct link link; /* in its inode's list, or while it is only wanted, in `waiting` */
    struct inode *inode;
    const void *owner;
    int pid; /* NO_PID unless it is a POSIX lock */
    short type;
    u64 start, end;
};

static struct list waiting;
static struct wait_queue changes;

static struct lock *find_conflict(const struct lock *wanted)
{
    struct lock *first = NULL;
    list_for_each (lock, &wanted->inode->locks, struct lock, link) {
        if (lock->owner != wanted->owner && lock->start < wanted->end &&
            wanted->start < lock->end && (lock->type == F_WRLCK || wanted->type == F_WRLCK) &&
            (!first || lock->start < first->start))
            first = lock;
    }
    return first;
}

static const struct lock *blocker_of(const void *owner)
{
    list_for_each (wanted, &waiting, struct lock, link) {
        if (wanted->owner == owner && wanted->pid != NO_PID)
            return find_conflict(wanted);
    }
    return NULL;
}

static bool would_deadlock(const struct lock *wanted, const struct lock *blocker)
{
    for (int i = 0; i < CYCLE_MAX && blocker && wanted->pid != NO_PID; i++) {
        if (blocker->owner == wanted->owner)
            return true;
        blocker = blocker_of(blocker->owner);
    }
    return false;
}

static void add(const struct lock *model, u64 start, u64 end)
{
    struct lock *lock = kalloc(sizeof *lock);
    *lock = *model;
    lock->start = start;
    lock->end = end;
    list_insert_after(&lock->inode->locks, NULL, &lock->link);
}

/* Cuts the range out of the owner's locks, and joins the new one to those of its type beside it. */
static void apply(const struct lock *wanted)
{
    u64 start = wanted->start, end = wanted->end;
    list_for_each (lock, &wanted->inode->locks, struct lock, link) {
        if (lock->owner != wanted->owner || lock->end < wanted->start || lock->start > wanted->end)
            continue;
        if (lock->type == wanted->type) {
            start = MIN(start, lock->start);
            end = MAX(end, lock->end);
        } else {
            if (lock->start < wanted->start)
                add(lock, lock->start, wanted->start);
            if (lock->end > wanted->end)
                add(lock, wanted->end, lock->end);
        }
        list_remove(&wanted->inode->locks, &lock->link);
        kfree(lock);
    }
    if (wanted->type != F_UNLCK)
        add(wanted, start, end);
    wake_all(&changes, 0);
}

static int acquire(struct lock *wanted, bool may_wait)
{
    for (struct lock *blocker; wanted->type != F_UNLCK && (blocker = find_conflict(wanted));) {
        if (!may_wait)
            return -EAGAIN;
        if (would_deadlock(wanted, blocker))
            return -EDEADLK;
        list_append(&waiting, &wanted->link);
        int error = wait_on(&changes, NEVER);
        list_remove(&waiting, &wanted->link);
        if (error)
            return error;
    }
    apply(wanted);
    return 0;
}

void locks_release(struct inode *inode, const void *owner)
{
    if (!list_empty(&inode->locks))
        apply(&(struct lock){.inode = inode, .owner = owner, .type = F_UNLCK, .end = UINT64_MAX});
}

static int read_range(const struct file *file, const struct flock *given, struct lock *lock)
{
    if ((u16)given->l_whence > SEEK_END)
        return -EINVAL;
    u64 base = given->l_whence == SEEK_SET   ? 0
               : given->l_whence == SEEK_CUR ? file->position
                                             : file->inode->size;
    i64 start;
    if (__builtin_add_overflow(base, given->l_start, &start))
        return -EOVERFLOW;
    if (start < 0 || (given->l_len < 0 && start + given->l_len < 0))
        return -EINVAL;
    lock->start = (u64)(start + MIN(given->l_len, 0));
    lock->end = given->l_len ? (u64)start + (u64)MAX(given->l_len, 0) : LOCK_END;
    return lock->end > LOCK_END ? -EOVERFLOW : 0;
}

static int report_conflict(const struct lock *wanted, struct flock *answer, uaddr argument)
{
    if (wanted->type == F_UNLCK)
        return -EINVAL;
    const struct lock *lock = find_conflict(wanted);
    answer->l_type = F_UNLCK;
    if (lock) {
        answer->l_type = lock->type;
        answer->l_whence = SEEK_SET;
        answer->l_start = (i64)lock->start;
        answer->l_len = lock->end == LOCK_END ? 0 : (i64)(lock->end - lock->start);
        answer->l_pid = lock->pid;
    }
    return copy_to_user(argument, answer, sizeof *answer);
}

int locks_control(int fd, struct file *file, int command, uaddr argument)
{
    struct flock given;
    if (copy_from_user(&given, argument, sizeof given))
        return -EFAULT;
    bool by_file = command >= F_OFD_GETLK;
    struct lock wanted = {
        .inode = file->inode,
        .owner = by_file ? (void *)file : current->process->fds,
        .pid = by_file ? NO_PID : current->process->pid,
        .type = given.l_type,
    };
    int error = read_range(file, &given, &wanted);
    if (error)
        return error;
    if ((u16)given.l_type > F_UNLCK || (by_file && given.l_pid))
        return -EINVAL;
    if (command == F_GETLK || command == F_OFD_GETLK)
        return report_conflict(&wanted, &given, argument);
    if ((wanted.type == F_RDLCK && !file_is_readable(file)) ||
        (wanted.type == F_WRLCK && !file_is_writable(file)))
        return -EBADF;
    error = acquire(&wanted, command == F_SETLKW || command == F_OFD_SETLKW);
    if (error || by_file || fd_peek(fd) == file)
        return error;
    /* Another thread closed the descriptor meanwhile, so nothing else would drop this lock. */
    locks_release(file->inode, wanted.owner);
    return -EBADF;
}

SYSCALL(flock, int fd, int operation)
{
    int kind = operation & ~LOCK_NB;
    if (kind != LOCK_SH && kind != LOCK_EX && kind != LOCK_UN)
        return -EINVAL;
    SCOPED_FILE(file, fd);
    if (!file)
        return -EBADF;
    struct lock wanted = {.inode = file->inode,
                          .owner = file,
                          .pid = NO_PID,
                          .type = F_UNLCK,
                          .start = FLOCK_BYTE,
                          .end = FLOCK_BYTE + 1};
    /* A conversion lets go first, so two holders who both want more do not wait for each other. */
    apply(&wanted);
    wanted.type = (short)(kind == LOCK_SH ? F_RDLCK : kind == LOCK_EX ? F_WRLCK : F_UNLCK);
    return acquire(&wanted, !(operation & LOCK_NB));
}

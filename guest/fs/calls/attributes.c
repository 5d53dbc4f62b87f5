/* Changing a file's mode, owner and times. */
#include <linux/utime.h>

#include "guest/fs/notify.h"
#include "guest/fs/walk.h"
#include "guest/mm/user.h"
#include "guest/proc/process.h"

#define WALK_FLAGS ((unsigned)(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
#define SAME_ID    UINT32_MAX
#define UTIME_NOW  ((1L << 30) - 1)
#define UTIME_OMIT ((1L << 30) - 2)

static int changed(struct dentry *dentry)
{
    inode_mark_changed(dentry->inode);
    notify(dentry, IN_ATTRIB);
    return 0;
}

static int change_mode(struct dentry *dentry, u32 mode)
{
    struct inode *inode = dentry->inode;
    if (S_ISLNK(inode->mode))
        return -EOPNOTSUPP;
    if (!user_owns(inode) || inode->mount->kind->generated)
        return -EPERM;
    if (!user_may(CAP_FSETID) && !user_in_group(inode->gid))
        mode &= ~(u32)S_ISGID;
    inode->mode = (inode->mode & S_IFMT) | (mode & MODE_BITS);
    return changed(dentry);
}

SYSCALL(fchmodat, int start_fd, uaddr path, u32 mode)
{
    SCOPED_PLACE(place);
    return walk_user(start_fd, path, 0, &place) ?: change_mode(place.dentry, mode);
}

SYSCALL(chmod, uaddr path, u32 mode)
{
    return sys_fchmodat(AT_FDCWD, path, mode);
}

SYSCALL(fchmod, int fd, u32 mode)
{
    SCOPED_PLACE(place);
    return walk_fd(fd, &place) ?: change_mode(place.dentry, mode);
}

static int change_owner(struct dentry *dentry, u32 user, u32 group)
{
    struct inode *inode = dentry->inode;
    bool has_say = !inode->mount->kind->generated && (user_may(CAP_CHOWN) || user_owns(inode));
    if ((user != SAME_ID || group != SAME_ID) && !has_say)
        return -EPERM;
    user = user == SAME_ID ? inode->uid : user;
    group = group == SAME_ID ? inode->gid : group;
    if (!user_may(CAP_CHOWN) &&
        (user != inode->uid || (group != inode->gid && !user_in_group(group))))
        return -EPERM;
    inode->uid = user;
    inode->gid = group;
    if (!S_ISDIR(inode->mode))
        inode_drop_privileges(inode);
    return changed(dentry);
}

SYSCALL(fchownat, int start_fd, uaddr path, u32 user, u32 group, unsigned flags)
{
    if (flags & ~WALK_FLAGS)
        return -EINVAL;
    SCOPED_PLACE(place);
    return walk_user(start_fd, path, flags, &place) ?: change_owner(place.dentry, user, group);
}

SYSCALL(chown, uaddr path, u32 user, u32 group)
{
    return sys_fchownat(AT_FDCWD, path, user, group, 0);
}

SYSCALL(lchown, uaddr path, u32 user, u32 group)
{
    return sys_fchownat(AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW);
}

SYSCALL(fchown, int fd, u32 user, u32 group)
{
    SCOPED_PLACE(place);
    return walk_fd(fd, &place) ?: change_owner(place.dentry, user, group);
}

static bool time_is_valid(struct timespec time)
{
    return (u64)time.tv_nsec < NS_PER_SECOND || time.tv_nsec == UTIME_NOW ||
           time.tv_nsec == UTIME_OMIT;
}

static void set_time(struct timespec *time, struct timespec wanted, struct timespec now)
{
    if (wanted.tv_nsec != UTIME_OMIT)
        *time = wanted.tv_nsec == UTIME_NOW ? now : wanted;
}

/* `times` are those of access and of modification. With no path, the descriptor is the file. */
static int change_times(int fd, uaddr path, const struct timespec times[2], unsigned flags)
{
    if (times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
        return 0;
    bool by_fd = !path && fd != AT_FDCWD;
    if (flags & ~(by_fd ? 0 : WALK_FLAGS))
        return -EINVAL;
    SCOPED_PLACE(place);
    int error = by_fd ? walk_fd(fd, &place) : walk_user(fd, path, flags, &place);
    if (error)
        return error;
    if (!time_is_valid(times[0]) || !time_is_valid(times[1]))
        return -EINVAL;

    struct inode *inode = place.dentry->inode;
    if (!user_owns(inode)) {
        if (times[0].tv_nsec != UTIME_NOW || times[1].tv_nsec != UTIME_NOW)
            return -EPERM;
        if (inode_permit(inode, MAY_WRITE))
            return -EACCES;
    }
    changed(place.dentry);
    set_time(&inode->accessed, times[0], inode->changed);
    set_time(&inode->modified, times[1], inode->changed);
    return 0;
}

SYSCALL(utimensat, int fd, uaddr path, uaddr given, unsigned flags)
{
    struct timespec times[2] = {{0, UTIME_NOW}, {0, UTIME_NOW}};
    if (given && copy_from_user(times, given, sizeof times))
        return -EFAULT;
    return change_times(fd, path, times, flags);
}

SYSCALL(futimesat, int fd, uaddr path, uaddr given)
{
    if (!given)
        return sys_utimensat(fd, path, 0, 0);
    struct timeval coarse[2];
    if (copy_from_user(coarse, given, sizeof coarse))
        return -EFAULT;
    struct timespec times[2];
    for (int i = 0; i < 2; i++) {
        if ((u64)coarse[i].tv_usec >= NS_PER_SECOND / NS_PER_US)
            return -EINVAL;
        times[i] = (struct timespec){coarse[i].tv_sec, coarse[i].tv_usec * (long)NS_PER_US};
    }
    return change_times(fd, path, times, 0);
}

SYSCALL(utimes, uaddr path, uaddr given)
{
    return sys_futimesat(AT_FDCWD, path, given);
}

SYSCALL(utime, uaddr path, uaddr given)
{
    if (!given)
        return sys_utimensat(AT_FDCWD, path, 0, 0);
    struct utimbuf seconds;
    if (copy_from_user(&seconds, given, sizeof seconds))
        return -EFAULT;
    struct timespec times[2] = {{seconds.actime, 0}, {seconds.modtime, 0}};
    return change_times(AT_FDCWD, path, times, 0);
}

#include "guest/fs/inode.h"

#include "guest/fs/cache.h"
#include "guest/fs/erofs.h"
#include "guest/fs/holes.h"
#include "guest/fs/notify.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/proc/process.h"

#define SECONDS_PER_DAY 86400

static struct timespec now(void)
{
    return timespec_from_ns(clock_wall());
}

struct inode *inode_create(struct mount *mount, u32 mode)
{
    struct inode *inode = kalloc(sizeof *inode);
    inode->references = 1;
    inode->mode = mode;
    inode->links = S_ISDIR(mode) ? 2 : 1;
    inode->number = ++mount->last_number;
    inode->accessed = inode->modified = inode->changed = now();
    inode->mount = mount;
    if (S_ISREG(mode))
        inode->cache.seals = F_SEAL_SEAL;
    return inode;
}

struct inode *inode_create_in(const struct inode *folder, u32 mode)
{
    const struct credentials *credentials = &current->process->credentials;
    struct inode *inode = inode_create(folder->mount, mode);
    inode->uid = credentials->user.fs;
    inode->gid = folder->mode & S_ISGID ? folder->gid : credentials->group.fs;
    if (S_ISDIR(mode))
        inode->mode |= folder->mode & S_ISGID;
    else if (mode & S_IXGRP && !user_may(CAP_FSETID) && !user_in_group(inode->gid))
        inode->mode &= ~(u32)S_ISGID;
    return inode;
}

void inode_set_target(struct inode *inode, const char *target)
{
    inode->target = kstrdup(target);
    inode_set_size(inode, strlen(target));
}

struct inode *inode_get(struct inode *inode)
{
    inode->references++;
    return inode;
}

void inode_put(struct inode *inode)
{
    if (--inode->references)
        return;
    notify_inode_gone(inode);
    attributes_free(inode);
    if (S_ISREG(inode->mode)) {
        cache_truncate(inode, 0);
        holes_detach(inode);
    } else if (S_ISLNK(inode->mode)) {
        kfree(inode->target);
    }
    inode_set_size(inode, 0);
    index_clear(&inode->contents);
    kfree(inode);
}

void **inode_attachment(struct inode *inode)
{
    return &inode->attachment;
}

void inode_drop_link(struct inode *inode)
{
    inode->links = S_ISDIR(inode->mode) ? 0 : inode->links - 1;
    inode_mark_changed(inode);
    if (!inode->links)
        erofs_forget(inode);
}

void inode_set_size(struct inode *inode, u64 size)
{
    inode->mount->used += size - inode->size;
    inode->size = size;
}

static bool is_after(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* By the rule of Linux's default, relatime. */
void inode_mark_accessed(struct inode *inode)
{
    struct timespec time = now();
    if (!is_after(inode->accessed, inode->modified) || !is_after(inode->accessed, inode->changed) ||
        inode->accessed.tv_sec <= time.tv_sec - SECONDS_PER_DAY)
        inode->accessed = time;
}

void inode_mark_unsaved(struct inode *inode)
{
    inode->mount->changed = true;
    if (inode->mount->grant)
        inode->is_as_stored = false;
}

void inode_mark_changed(struct inode *inode)
{
    inode->changed = now();
    inode_mark_unsaved(inode);
}

void inode_mark_modified(struct inode *inode)
{
    inode_mark_changed(inode);
    inode->modified = inode->changed;
}

void inode_drop_privileges(struct inode *inode)
{
    inode->mode &= ~(u32)(inode->mode & S_IXGRP ? S_ISUID | S_ISGID : S_ISUID);
}

bool user_may(int capability)
{
    /* Root sets its powers over files aside with setfsuid. */
    const struct ids *user = &current->process->credentials.user;
    return capable(capability) && (user->effective || !user->fs);
}

bool user_in_group(u32 group)
{
    return credentials_in_group(&current->process->credentials, group);
}

bool user_owns(const struct inode *inode)
{
    return user_may(CAP_FOWNER) || inode->uid == current->process->credentials.user.fs;
}

int inode_permit(const struct inode *inode, unsigned rights)
{
    u32 granted = inode->mode;
    if (user_may(CAP_DAC_OVERRIDE))
        granted = MAY_READ | MAY_WRITE |
                  (S_ISDIR(inode->mode) || inode->mode & MODE_EXECUTE ? MAY_EXECUTE : 0);
    else if (inode->uid == current->process->credentials.user.fs)
        granted >>= 6;
    else if (user_in_group(inode->gid))
        granted >>= 3;
    return rights & ~granted ? -EACCES : 0;
}

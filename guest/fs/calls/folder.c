/*
 * Listing folders. Positions 0 and 1 are "." and "..". Every other entry keeps its position for as
 * long as it keeps its name, so removing entries during a listing makes it skip nothing.
 */
#include <linux/fs.h>

#include "guest/fs/erofs.h"
#include "guest/fs/fd.h"
#include "guest/fs/notify.h"
#include "guest/fs/open.h"
#include "guest/fs/synthetic/node.h"
#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/mm/user.h"

#define DOTS 2

/* The old getdents has the name in place of `type`, and the type in the record's last byte. */
struct record {
    u64 number;
    u64 next_position;
    u16 size;
    u8 type;
    char name[NAME_MAX + 1 + sizeof(u64)];
};

static long folder_read(struct file *file, struct iter *out, u64 *position)
{
    (void)file, (void)out, (void)position;
    return -EISDIR;
}

static long folder_seek(struct file *file, i64 offset, int whence)
{
    return whence == SEEK_END ? -EINVAL : file_seek_within(file, offset, whence, 0);
}

static void folder_release(struct file *file)
{
    notify_by_signal(file, 0);
}

const struct file_ops folder_ops = {
    .read = folder_read,
    .seek = folder_seek,
    .release = folder_release,
};

/*
 * The entry at `*position` or after it, with a reference. `private` holds the end of the listing as
 * it was at the start, or a program that renames each entry that it reads would never finish.
 */
static struct dentry *next_entry(struct file *file, u64 *position)
{
    struct dentry *folder = file->dentry;
    if (*position < DOTS)
        return dentry_get(*position == 1 && folder->parent ? folder->parent : folder);
    struct dentry *entry;
    if (folder->inode->mount->kind->generated) {
        entry = node_entry(folder, *position - DOTS);
    } else {
        entry = folder_entry(folder, *position - DOTS);
        entry = entry && entry->position < (u64)file->private ? dentry_get(entry) : NULL;
    }
    if (entry)
        *position = entry->position + DOTS;
    return entry;
}

static void describe(const struct dentry *entry, u64 position, bool old, struct record *record)
{
    const char *name = position >= DOTS ? entry->name : position ? ".." : ".";
    size_t size = strlen(name);
    u8 type = entry->inode ? type_of_mode(entry->inode->mode) : entry->type;
    record->number = entry->inode ? entry->inode->number : number_of_nid(entry->nid);
    record->next_position = position + 1;
    record->size = (u16)align_up(offsetof(struct record, name) + size + 1, sizeof(u64));
    memset(record->name + size - 1, 0, sizeof(u64) + 1); /* the padding */
    char *bytes = (char *)record;
    memcpy(bytes + offsetof(struct record, name) - old, name, size + 1);
    bytes[old ? record->size - 1U : offsetof(struct record, type)] = (char)type;
}

static long list(int fd, uaddr buffer, unsigned capacity, bool old)
{
    struct file *file = fd_peek(fd);
    if (!file)
        return -EBADF;
    if (file->ops != &folder_ops)
        return -ENOTDIR;
    if (file->dentry->removed)
        return -ENOENT;
    folder_complete(file->dentry);
    if (!file->position || !file->private)
        file->private = (void *)file->inode->folder.next_position;
    inode_mark_accessed(file->inode);
    notify(file->dentry, IN_ACCESS);

    long used = 0;
    u64 position = file->position;
    for (struct dentry *entry; (entry = next_entry(file, &position));) {
        struct record record;
        describe(entry, position, old, &record);
        dentry_put(entry);
        if (used + record.size > capacity)
            return used ?: -EINVAL;
        if (copy_to_user(buffer + (u64)used, &record, record.size))
            return used ?: -EFAULT;
        used += record.size;
        file->position = ++position;
    }
    return used;
}

SYSCALL(getdents64, int fd, uaddr buffer, unsigned capacity)
{
    return list(fd, buffer, capacity, false);
}

SYSCALL(getdents, int fd, uaddr buffer, unsigned capacity)
{
    return list(fd, buffer, capacity, true);
}

/* Reads a mount's lower disk. The host wrote it and vouches for it, so it is not checked again. */
#pragma once

#include "guest/abi/erofs.h"
#include "guest/fs/inode.h"

struct erofs_entry {
    u64 nid;
    u8 type; /* as d_type */
    char name[EROFS_NAME_MAX + 1];
};

/* A listing gives an inode's number without reading the inode. */
static inline u64 number_of_nid(u64 nid)
{
    return nid + 1;
}

static inline u64 nid_of_number(u64 number)
{
    return number - 1;
}

/* Whether an inode of a mount that has a lower disk came from there. */
bool erofs_has_inode(const struct inode *inode);

/* Puts `disk` beneath a new mount, and gives its root inode. */
struct inode *erofs_attach(struct mount *mount, struct virtio_device *disk);
/* Lets go of what the mount keeps of its disk. */
void erofs_detach(struct mount *mount);
/* Adds all that the disk holds to `lower_used` and `lower_entries`, and makes no inode. */
void erofs_count(struct mount *mount);
/* An inode as the disk has it. */
void erofs_peek_inode(const struct mount *mount, u64 nid, struct erofs_inode *stored);
/* Gives a reference. Every name of a hard-linked file gets the same inode. */
struct inode *erofs_read_inode(struct mount *mount, u64 nid);
/* The inode, which may or may not be the lower disk's, has lost its last name. */
void erofs_forget(struct inode *inode);

/* A folder that is not the lower disk's has no entries there. "." and ".." are left out. */
bool erofs_find(const struct inode *folder, const char *name, struct erofs_entry *entry);
void erofs_list(const struct inode *folder,
                void (*visit)(void *context, const struct erofs_entry *entry), void *context);

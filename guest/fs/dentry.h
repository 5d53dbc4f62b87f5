/*
 * Names. There is one tree, in memory, and it is the truth: a name that has been looked up or made
 * stays there until it is removed. A folder that is not yet complete may have more names on the
 * lower disk or in a table of synthetic nodes. It is completed before it is listed or loses a name,
 * so there are no whiteouts, and files are changed in place, so there is no copy-up.
 */
#pragma once

#include <linux/limits.h>

#include "guest/fs/inode.h"

struct dentry {
    unsigned references; /* the tree holds one, and each child another */
    u8 type;             /* as d_type, while `inode` is NULL */
    bool removed;
    bool linkable; /* from O_TMPFILE, and yet to be given a name */
    char *name;
    struct dentry *parent; /* NULL for the root, and for what has no name */
    struct inode *inode;   /* NULL until the first look-up, but never for one who holds it */
    struct mount *mount;   /* if it is the top of one */
    u64 nid;               /* where `inode` will come from */
    u64 position;          /* in its parent's listing */
    struct dentry *next_in_bucket;
};

extern struct dentry *tree_root;

static inline u8 type_of_mode(u32 mode)
{
    return (u8)((mode & S_IFMT) >> 12);
}

/* One that is not in the tree, with one reference. Takes over the caller's reference to `inode`. */
struct dentry *dentry_create(struct dentry *parent, const char *name, struct inode *inode);
/* Both accept NULL. */
struct dentry *dentry_get(struct dentry *dentry);
void dentry_put(struct dentry *dentry);

/* The entry of a folder, with a reference, or NULL. `name` is neither "." nor "..". */
struct dentry *dentry_lookup(struct dentry *folder, const char *name);
/* The same if it has been looked up, listed or made. Its inode may be NULL. No reference. */
struct dentry *dentry_in_memory(const struct dentry *folder, const char *name);

/* These only edit the tree; links, times and permission are the caller's business. */
struct dentry *dentry_add(struct dentry *folder, const char *name, struct inode *inode);
void dentry_remove(struct dentry *dentry);
void dentry_move(struct dentry *dentry, struct dentry *folder, const char *name);
void dentry_exchange(struct dentry *a, struct dentry *b);

void folder_complete(struct dentry *folder);
/* The first entry at `position` or after it, or NULL. Its inode may be NULL. No reference. */
struct dentry *folder_entry(struct dentry *folder, u64 position);
/* Walks those names of a mount that have inodes, each folder before its entries. No reference. */
struct dentry *dentry_next_in_use(const struct dentry *dentry);

/* Whether `dentry` is `top` or lies below it. */
bool dentry_is_within(const struct dentry *dentry, const struct dentry *top);

/* The path from the current process's root, as /proc shows it: its length, or -ENAMETOOLONG. */
long dentry_path(const struct dentry *dentry, char path[PATH_MAX]);

/* Adding and removing the entries of folders, with Linux's checks, times, links and events. */
#pragma once

#include "guest/fs/walk.h"

/* Whether the current user may add the place's name, which is missing, or remove it. */
int entry_may_add(const struct place *place);
int entry_may_remove(const struct place *place, bool as_folder);
/* entry_may_add for an entry that only moves, and so needs no room. */
int entry_may_name(const struct place *place);

/* Names `inode` there, taking over a reference. The place then leads to it. */
void entry_add(struct place *place, struct inode *inode);
/* entry_may_add and entry_add for a new inode, whose `mode` has yet to pass the umask. */
int entry_create(struct place *place, u32 mode);
void entry_remove(struct dentry *dentry);

/*
 * For the kernel's own files: makes the folders that an absolute path lacks, and leads to its last
 * name, which may be missing. `flags` are for that name.
 */
int entry_make_way(const char *path, unsigned flags, struct place *place);

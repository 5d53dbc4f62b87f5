/* Telling inotify what happens. `event` is one IN_* bit. */
#pragma once

#include <linux/inotify.h>

#include "guest/fs/dentry.h"

/* To those who watch the file itself, to those who watch its folder, and to both. */
void notify_inode(struct inode *inode, u32 event);
void notify_folder(const struct dentry *dentry, u32 event, u32 cookie);
void notify(const struct dentry *dentry, u32 event);

/* The inode is being freed, which ends its watches. */
void notify_inode_gone(struct inode *inode);

/* F_NOTIFY, the older way: SIGIO when a folder's entries change. A mask of 0 ends it. */
int notify_by_signal(struct file *folder, u32 mask);

#define NOTIFY_EVENTS_MAX 16384

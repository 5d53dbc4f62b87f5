/* Regular files, with the rules that the page cache leaves to its callers. */
#pragma once

#include "guest/fs/dentry.h"

extern const struct file_ops regular_ops;

/* As ftruncate and fallocate do it, once the descriptor has been checked. */
int regular_truncate(struct dentry *dentry, u64 size);
int regular_allocate(struct dentry *dentry, unsigned mode, u64 start, u64 end);

/* Adds the kernel's own lines to a text file, after a newline unless the file is empty. */
void regular_append(struct inode *inode, const void *bytes, size_t size);

/* F_ADD_SEALS and F_GET_SEALS, in calls/memfd.c. */
long seals_control(struct file *file, int command, unsigned seals);

/* Advisory locks: flock's, and byte ranges owned by a descriptor table (POSIX) or a file (OFD). */
#pragma once

#include "guest/fs/file.h"

/* F_GETLK, F_SETLK, F_SETLKW and their OFD forms. */
int locks_control(int fd, struct file *file, int command, uaddr argument);

/* Drops all that a descriptor table or an open file holds on the inode. */
void locks_release(struct inode *inode, const void *owner);

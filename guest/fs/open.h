/* Making open files, and the operations of each type that guest/fs serves itself. */
#pragma once

#include "guest/fs/dentry.h"

/* A file with one reference. It takes its own reference to `dentry`. */
struct file *file_allocate(struct dentry *dentry, const struct file_ops *ops, unsigned flags);

/* SEEK_SET, SEEK_CUR and SEEK_END, for a file of that size. */
long file_seek_within(struct file *file, i64 offset, int whence, u64 size);

/* Whether a process runs the file, which may then not be changed: 0 or -ETXTBSY. */
int inode_check_not_running(const struct inode *inode);

extern const struct file_ops folder_ops;

/* As fifo_open does, for the other types. */
int character_device_open(struct file *file);
int block_device_open(struct file *file);

/* The device file's number for a raw disk. */
u32 block_device_number(const struct virtio_device *disk);
/* fsync for one, and for all that can be written. */
int block_device_flush(const struct file *file);
void block_devices_flush(void);

/* Where the file system meets guest/ipc: names that lead to pipes, terminals and sockets. */
#pragma once

#include "guest/fs/file.h"

#define TTY_MAJOR 5 /* minor 0 is /dev/tty, 1 /dev/console and 2 /dev/ptmx */
#define PTS_MAJOR 136

/*
 * Provided by guest/ipc. open() has made `file`, with its inode, dentry and flags but no ops. Each
 * sets ops, private and queue and returns 0, or returns an error, and then release is not called.
 * Both may sleep. fifo_open also serves /proc/self/fd/N for a nameless pipe, which it finds in
 * inode_attachment. tty_open gets the two majors above, and gives -ENXIO for an unknown terminal.
 */
int fifo_open(struct file *file);
int tty_open(struct file *file, unsigned major, unsigned minor);

/* Whether it has a name in the tree, or once had: a FIFO's file does, and a pipe's does not. */
bool file_is_named(const struct file *file);

/* A pointer, at first NULL, that is guest/ipc's own: the pipe of a FIFO, the socket of a name. */
void **inode_attachment(struct inode *inode);
struct inode *inode_get(struct inode *inode);
void inode_put(struct inode *inode);

/*
 * For bind and connect, with paths in kernel memory. Each gives the inode of a socket's name, with
 * a reference. Errors are those of the calls: -EADDRINUSE, -ECONNREFUSED for another kind of file.
 */
int socket_name_create(const char *path, struct inode **inode);
int socket_name_find(const char *path, struct inode **inode);

/* Makes and removes /dev/pts/N. */
void pts_publish(unsigned number);
void pts_withdraw(unsigned number);

/* Opens a path in kernel memory, as open() would: /dev/pts/N for a standard stream, say. */
int file_open(const char *path, unsigned flags, unsigned mode, struct file **file);

/*
 * read() and write() without the descriptor, at `position` or, if that is NULL, the file's own.
 * guest/fs builds sendfile, splice and their kin on these.
 * It also answers FIONBIO, FIOASYNC, FIOCLEX and FIONCLEX, and passes the fcntl commands
 * F_GETPIPE_SZ and F_SETPIPE_SZ on a FIFO to its `ioctl` as they are.
 */
long file_read(struct file *file, struct iter *out, u64 *position);
long file_write(struct file *file, struct iter *in, u64 *position);

/* For select and poll: one more than the highest descriptor that could be open. */
unsigned fd_table_size(void);

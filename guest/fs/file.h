/* Open files, of any kind, and the descriptors that name them. */
#pragma once

#include <linux/fcntl.h>
#include <linux/poll.h>

#include "guest/kernel/wait.h"
#include "guest/mm/iter.h"

struct dentry;
struct file;
struct inode;

/* Any operation may be NULL. */
struct file_ops {
    /*
     * The count, or an error. `position` is where to start and is advanced; streams ignore it.
     * These may sleep, unless the file has O_NONBLOCK.
     */
    long (*read)(struct file *file, struct iter *out, u64 *position);
    long (*write)(struct file *file, struct iter *in, u64 *position);
    /* For pipes: copies what a read would give at once, and leaves it there. Does not sleep. */
    size_t (*peek)(struct file *file, struct iter *out);
    /* The new position. Without it, lseek, pread and pwrite give ESPIPE. */
    long (*seek)(struct file *file, i64 offset, int whence);
    /* The POLL* bits that hold now. Without it the file is always ready, and epoll refuses it. */
    unsigned (*poll)(struct file *file);
    long (*ioctl)(struct file *file, unsigned request, u64 argument);
    /* The last reference is going. Must not sleep. */
    void (*release)(struct file *file);

    /*
     * Whether the file can be mapped: 0, an error, or MMAP_AS_ANONYMOUS (/dev/zero). `shared_write`
     * says that writes could reach the file. The open mode has been checked.
     */
    int (*mmap)(struct file *file, bool shared_write);
    /*
     * Gives `count` pages of the file from page `first`, each with a reference for the caller, and
     * reads those that are missing in as few requests as it can. Returns how many: fewer at the end
     * of the file, or of a quota. With `write` they are dirty for as long as that reference is
     * held. Must not sleep.
     */
    size_t (*map_pages)(struct file *file, u64 first, size_t count, void **pages, bool write);
    bool is_secret; /* no other process may look into a mapping of it */
};

#define MMAP_AS_ANONYMOUS 1

struct file {
    const struct file_ops *ops;
    unsigned references;
    unsigned flags; /* O_* */
    int owner;      /* from F_SETOWN: a process, or minus a process group */
    int signal;     /* from F_SETSIG: what the owner gets in place of SIGIO, or 0 */
    int signal_fd;  /* and the descriptor that this names */
    u64 position;
    struct inode *inode;   /* never NULL */
    struct dentry *dentry; /* never NULL */
    void *private;
    /* With `poll`: woken whenever its answer may have changed, and whenever more data arrives. */
    struct wait_queue *queue;
    struct list watchers; /* epoll's; see epoll_forget */
};

/*
 * A file with no name, and one reference. `mode` is what fstat shows (S_IFIFO | 0600, say), and
 * `kind` what /proc/self/fd does ("pipe", "socket", "[eventfd]").
 */
struct file *file_create(const struct file_ops *ops, void *private, unsigned flags, unsigned mode,
                         const char *kind);
/* Another open file on the same inode: the second end of a pipe. */
struct file *file_create_twin(const struct file *file, unsigned flags);
/* A regular file of `size` zeros, open to read and write: shared memory. */
struct file *file_create_memory(const char *name, u64 size);

struct file *file_get(struct file *file);
void file_put(struct file *file);
bool file_is_readable(const struct file *file);
bool file_is_writable(const struct file *file);
unsigned file_poll(struct file *file);
/* Tells the file's owner, if it has one, of POLL* events. */
void file_signal_owner(const struct file *file, unsigned events);

/* The current process's file, with a reference for the caller, or NULL. O_PATH gives NULL too. */
struct file *fd_get(int fd);
/* Takes over the caller's reference, even when it fails. The lowest free descriptor, or -EMFILE. */
int fd_install(struct file *file, bool close_on_exec);
int fd_close(int fd);

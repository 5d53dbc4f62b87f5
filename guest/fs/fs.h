/* What the rest of the kernel asks of the file system. */
#pragma once

#include "guest/fs/file.h"

struct process;

/* Mounts the image and the grants, and gives the first process its root and descriptor table. */
void fs_init(struct process *first);
/* Changes the current process's folder, by a path in kernel memory. */
int fs_change_directory(const char *path);
/* Sends outputs and volumes to the host, and flushes raw disks. No other thread runs again. */
void fs_export(void);
/* Ends the task for lack of memory, having sent what it can. It may be called in any allocation. */
_Noreturn void fs_export_out_of_memory(void);

/*
 * The lower disk of the grant at that path now holds another tree. Changes to the old one are lost,
 * working folders move to the same place in the new one, and open files give ESTALE. Does not
 * sleep.
 */
void fs_rebind(const char *grant);

/*
 * Tries to free `count` pages that only the cache refers to, and returns how many it did. Called
 * from inside any allocation, so it neither allocates nor sleeps, and frees nothing but data pages.
 */
size_t fs_reclaim(size_t count);

/* Gives a new process copies of the current one's, or shares them (CLONE_FILES, CLONE_FS). */
void fs_fork(struct process *child, bool share_fds, bool share_context);
/* The current process has passed the point of no return in execve. */
void fs_exec(void);
/* The current process is ending: closes its files, drops its locks, and clears `fds` and `fs`. */
void fs_exit(void);

/* Destroys the current process's contexts for asynchronous I/O. */
void aio_forget(void);

/* The process that an open /proc/PID folder describes, or -EBADF. */
int proc_folder_pid(const struct file *file);

/*
 * Opens a regular file that the current process may execute, as execveat finds it: `flags` may hold
 * AT_EMPTY_PATH and AT_SYMLINK_NOFOLLOW. `path` is in kernel memory.
 */
int fs_open_executable(int directory_fd, const char *path, int flags, struct file **file);

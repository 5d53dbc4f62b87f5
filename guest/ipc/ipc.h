/* What the rest of the kernel asks of pipes, terminals, sockets and the like. */
#pragma once

#include "guest/fs/file.h"

struct process;

/* Gives the current process, the first, its descriptors 0, 1 and 2. */
void ipc_init(void);
/* The process is ending, and has closed its files. A session leader's terminal hangs up. */
void ipc_exit(struct process *process);
/* The program has ended: waits until the host has taken what it wrote to streams and sockets. */
void ipc_drain(void);

/* file_put calls this before it releases a file that has watchers. */
void epoll_forget(struct file *file);

/* Turns SIGIO on or off. Called when FASYNC changes, and with false before a file is released. */
void async_set(struct file *file, bool on);

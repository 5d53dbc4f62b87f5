/*
 * Terminals. A pseudoterminal has a master file at its far end. The console, /dev/pts/0 when any
 * standard stream is a terminal, has the host's terminal there instead.
 */
#pragma once

#include <asm/termios.h>

#include "guest/ipc/console.h"

#define TTY_BUFFER_SIZE (64 * KIB) /* of `typed`, and of a pseudoterminal's output */
#define TTY_LINE_SIZE   4096

struct process;

struct tty {
    struct link link;
    unsigned number;
    struct termios2 mode;
    struct winsize size;
    int session, foreground; /* 0 unless it controls a session */
    unsigned open_count;     /* not counting the master */
    bool deserted;           /* was open, and is not now */
    bool locked, hung_up, stopped;
    struct wait_queue queue, master_queue;

    struct virtio_device *console; /* NULL for a pseudoterminal */
    struct output *output, own_output;
    unsigned column;
    u8 last_written;

    struct bytes typed; /* not yet through the line discipline */
    u16 *input;         /* through it: TTY_LINE_SIZE characters, with marks in the high byte */
    size_t input_size;
    size_t readable;      /* the rest is the line being edited */
    unsigned line_column; /* where that line began */
    bool literal_next;
};

/* The line discipline. None of these sleeps. */

/* Takes what there is room for from `typed`. */
void tty_process_input(struct tty *tty);
void tty_flush_input(struct tty *tty);
/* Gives one line, or with ICANON off all there is. Needs `readable` above zero. */
long tty_take_input(struct tty *tty, struct iter *out);
/* What FIONREAD says. */
size_t tty_input_count(const struct tty *tty);
void tty_set_mode(struct tty *tty, const struct termios2 *mode);
/* Queues bytes on `output`, as c_oflag says. tty_send then passes them on. */
void tty_put(struct tty *tty, struct output *output, const u8 *text, size_t size);
void tty_send(struct tty *tty, struct output *output);
void tty_set_stopped(struct tty *tty, bool stopped);

/* Job control. */

/* For a background process, sends `signal` to its group and fails, where POSIX says so. */
int tty_check_foreground(struct tty *tty, int signal);
void tty_signal(struct tty *tty, int signal);
/* Makes it the current process's controlling terminal, if both are free. */
int tty_acquire(struct tty *tty);
/* Takes it from its session. */
void tty_disown(struct tty *tty);
/* The far end has gone. */
void tty_hang_up(struct tty *tty);
/* The process, a session's leader, gives its terminal up. */
void tty_leader_leaves(struct process *leader);

long tty_ioctl(struct tty *tty, bool master, unsigned request, u64 argument);
/* Asks the host for the console's size, which costs an exit. */
void tty_refresh_size(struct tty *tty);

/* `screen` takes echoes, and what is written to /dev/tty, if it is a terminal. */
struct tty *tty_create_console(struct virtio_device *stdio, struct output *screen);
/* A file on the console. If `errors` is not NULL, what is written to the file goes there. */
struct file *tty_open_console(struct output *errors);
/* For TIOCGPTPEER: a descriptor, or an error. */
int tty_open_peer(const struct tty *tty, unsigned flags);

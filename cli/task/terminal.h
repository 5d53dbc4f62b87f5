/*
 * A terminal as the task's stdin. The guest edits and echoes lines itself, so the host's terminal
 * is made raw, but only once the guest asks for input: until then Ctrl-C ends the task, and what is
 * typed ahead is left for the shell.
 *
 * The launcher carries the keys to the monitor through a pipe. It never stops reading, so Ctrl-\
 * works whatever the guest does, and it can lend the keyboard to a prompt.
 */
#pragma once

#include <sys/ioctl.h>
#include <termios.h>

#include "base/loop.h"

struct task;

struct terminal {
    bool relayed; /* stdin is a terminal */
    bool lent;
    bool raw;
    struct termios usual; /* while raw */
    struct watch keys;
    int pipe;
};

/* If *input is a terminal, replaces it with the pipe for the monitor. */
bool terminal_relay(struct task *task, int *input);

/* Makes the terminal raw and passes keys on, if the guest wants them and no prompt has them. */
void terminal_take(struct task *task);
void terminal_give_back(struct task *task);
/* While it is lent to a prompt, the task can neither read it nor write to it. */
void terminal_lend(struct task *task, bool lent);

/* The size of the terminal on stdin, or else on stdout, or zeros. */
struct winsize terminal_size(const struct task *task);

/* For SIGWINCH and SIGCONT. */
void terminal_refresh(struct task *task);
/* For SIGTSTP. The guest stops too, since nothing would enforce its time limit. */
void terminal_suspend(struct task *task);

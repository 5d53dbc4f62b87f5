/*
 * A terminal as the task's stdin.
 *
 * The guest edits and echoes lines itself, so the host's terminal is made raw, but only once the
 * guest asks for input. Until then Ctrl-C ends the task, and what is typed ahead is left for the
 * shell.
 *
 * The launcher carries the keys to the monitor through a pipe. It never stops reading, so Ctrl-\
 * works whatever the guest does, and it can lend the keyboard to a prompt.
 */
#pragma once

#include <termios.h>

#include "launcher/task/life.h"
#include "vmm/monitor.h"

struct terminal {
    struct life *life;
    struct monitor *monitor;
    struct watch *monitor_watch; /* its owner acts on what the monitor has said */

    bool relayed;         /* stdin is a terminal */
    bool lent;            /* to a prompt */
    struct watch keys;    /* it is polled for as long as the terminal is raw */
    struct termios usual; /* the modes to put back */
    int pipe;             /* to the monitor */
};

/* If *input is a terminal, replaces it with the pipe for the monitor. */
bool terminal_relay(struct terminal *terminal, int *input, struct error *error);

/* Makes the terminal raw and passes keys on, if the guest wants them and no prompt has them. */
void terminal_take(struct terminal *terminal);
void terminal_give_back(struct terminal *terminal);

/* While it is lent to a prompt, the task can neither read it nor write to it. */
void terminal_lend(struct terminal *terminal, bool lent);

/* The size of the terminal on stdin, or else on stdout, or zeros. */
struct console_size terminal_size(const struct terminal *terminal);

/* For SIGWINCH and SIGCONT. */
void terminal_refresh(struct terminal *terminal);
/* For SIGTSTP. The guest stops too, since nothing would enforce its time limit. */
void terminal_suspend(struct terminal *terminal);

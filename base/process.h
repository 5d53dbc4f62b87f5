/* Child processes that get only what they are handed, and die with their parent. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/error.h"

#define PROCESS_FDS_MAX 128

struct spawn {
    const char *path; /* or NULL for argv[0], a program that is installed beside this one */
    const char *const *argv;
    /* The child's descriptor i is fds[i], or /dev/null for -1. It has no other. */
    const int *fds;
    size_t fd_count;
    /*
     * NULL for cordon's own helpers. They get an empty environment and keep the parent's blocked
     * signals, so that Ctrl-C is the launcher's to handle. A program of the operator's is given an
     * environment: it is then looked for in PATH, and starts with no signal blocked.
     */
    char *const *environment;
};

/* {0} is no process. */
struct process {
    pid_t pid;
    int fd; /* readable once the process has ended */
};

/* Returns when the child has executed the program, or has failed to. */
bool process_spawn(struct process *process, const struct spawn *spawn, struct error *error);

/*
 * The same but quicker, if `spawn` is of this program, which would then call `body`. Only for a
 * process that has not yet read, parsed or drawn anything. `own_argv` is main's. The child may have
 * -1 for its descriptor.
 */
bool process_fork(struct process *process, const struct spawn *spawn, char **own_argv,
                  int (*body)(void), struct error *error);

/* Waits for the end, and returns the exit status or 128 plus the signal. It leaves no process. */
int process_wait(struct process *process);

/* Kills and waits, if there is a process. */
void process_kill(struct process *process);

/* A path by which this program can start itself again. */
const char *process_self(void);

/* The allocated path of a file that is installed beside this program, or NULL if it is missing. */
char *process_find_helper(const char *name, struct error *error);

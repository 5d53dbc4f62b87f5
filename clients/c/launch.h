/* All that cordon's process is started with: its program, its words and its descriptors. */
#pragma once

#include "clients/c/task.h"

#pragma GCC visibility push(hidden)

/* cordon's descriptors, after its three streams. */
enum {
    CHILD_RESULT = 3,
    CHILD_CONTROL, /* the control socket's folder, or with CORDON_LIVE the socket itself */
    CHILD_FD_COUNT
};

struct launch {
    char *program;
    char *spec; /* as a word that cannot be read as an option, or NULL */
    const char **argv;
    const char *const *environment;
    const char *directory;
    int fds[CHILD_FD_COUNT]; /* -1 for none */
    char *folder;            /* the control socket's, or NULL */
};

/*
 * Fills in the launch, and gives the task our ends of its channels. On failure it sets errno. Call
 * cordon_launch_free either way.
 */
bool cordon_launch_prepare(struct launch *launch, struct cordon_task *task,
                           const struct cordon_options *options);

/* Also removes the folder, which is needed only until the control socket is connected. */
void cordon_launch_free(struct launch *launch);

/* Closes those that are not -1, and sets them to -1. */
void cordon_close_all(int *fds, size_t count);

#pragma GCC visibility pop

/*
 * What the parts of libcordon share. Names begin cordon_ even here, because a static library cannot
 * hide them.
 *
 * The kernel can kill a child when its parent dies, but it takes the parent to be a thread. So each
 * task has a keeper: a thread with all signals blocked, which starts cordon and lives until cordon
 * has ended. The keeper dies early only with the whole program, or by its exec.
 */
#pragma once

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "clients/c/cordon.h"

#pragma GCC visibility push(hidden)

/* cordon's descriptors, after its three streams. It opens these by their names in /proc. */
enum {
    CHILD_RESULT = 3,
    CHILD_FOLDER, /* with CORDON_LIVE, the control socket itself */
    CHILD_FD_COUNT
};

struct launch {
    char *program;
    const char **argv;
    const char *const *environment;
    const char *directory;
    int fds[CHILD_FD_COUNT]; /* -1 for none */
};

struct cordon_task {
    pid_t owner, pid;
    bool has_bindings;        /* so cordon must be let bring files back, even if the owner dies */
    _Atomic bool was_stopped; /* by SIGTERM or SIGINT. A second would give those files up. */
    pthread_t keeper;
    enum cordon_mode mode;
    int fds[CORDON_END + 1]; /* by channel; -1 for none */
    int pidfd, result_fd;

    /* The keeper writes these, and then sets `ended`. */
    int status;
    char *result;
    char ended_by[32];
    atomic_bool ended;

    pthread_mutex_t sending;
    struct {
        char *bytes;
        size_t start, scanned, size, capacity;
    } received;
};

/* keeper.c: starts the keeper, and returns once cordon is executing. */
int cordon_keeper_start(struct cordon_task *task, const struct launch *launch);

/* wait.c */
int64_t cordon_deadline(int timeout);
int cordon_poll(struct pollfd *fds, size_t count, int64_t deadline);
int cordon_await(int fd, short events, int64_t deadline);

#pragma GCC visibility pop

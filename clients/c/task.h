/*
 * A task, as the parts of libcordon share it. Their names begin cordon_ even where they are
 * private, because a static library cannot hide them.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "clients/c/cordon.h"

/* Lines of the control protocol. Those before `start` are taken. No other ends before `scanned`. */
struct lines {
    char *bytes;
    size_t start, scanned, size, capacity;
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
    struct lines received;
};

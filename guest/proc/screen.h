/*
 * How a thread can have its own system calls screened: seccomp(2), and prctl's syscall user
 * dispatch. Like user ids, these make programs work as they expect, and are no boundary.
 */
#pragma once

#include "guest/lib/types.h"

struct thread;

struct screen {
    bool is_active;
    int mode;              /* SECCOMP_MODE_* */
    struct filter *filter; /* the newest, with a reference */

    /* With `dispatches`, calls from outside the range raise SIGSYS while the selector says so. */
    bool dispatches;
    uaddr exempt_start, exempt_size, selector;
};

/* Whether the current thread's call may be made. If not, `*result` is what it returns. */
bool screen_admits(long *result);

/* A new thread has its creator's filters. */
void screen_inherit(struct thread *child);
void screen_release(struct thread *thread);

/* For prctl. */
long screen_set_seccomp(u64 mode, uaddr program);
long screen_set_dispatch(u64 mode, uaddr start, size_t size, uaddr selector);

/* What ptrace.c, the traced thread's side, shares with ptrace_calls.c, the tracer's. */
#pragma once

#include <linux/ptrace.h>

#include "guest/proc/ptrace.h"

enum tracee_state {
    TRACEE_RUNNING,
    TRACEE_STOPPED,   /* the tracer may look at it, and must resume it */
    TRACEE_LISTENING, /* it stays stopped until its process is continued */
    TRACEE_GONE,      /* its thread has exited, and this waits to be reported */
};

/* How far it may run before it stops again. */
enum tracee_leash {
    LEASH_NONE,
    LEASH_CALL,
    LEASH_STEP,
};

struct tracee {
    struct link link;
    struct process *tracer;
    struct thread *thread; /* NULL once it is gone */
    int tid, group;
    bool seized; /* by PTRACE_SEIZE, which changes how some stops are reported */
    u64 options; /* PTRACE_O_* */

    enum tracee_state state;
    enum tracee_leash leash;
    bool wants_stop;

    /* The present stop, or its end. */
    int status;
    bool unreported;
    siginfo_t *info; /* on the thread's stack; NULL in a group-stop of one that was not seized */
    int *verdict;    /* likewise: where the signal to go on with is stored */
    u8 call_stage;   /* PTRACE_SYSCALL_INFO_* */
    u64 message;
};

struct tracee *tracee_create(struct thread *thread, struct process *tracer, u64 options,
                             bool seized);
/* Has it stop as soon as it can, even from a sleep. */
void tracee_interrupt(struct tracee *tracee);
void tracee_resume(struct tracee *tracee, enum tracee_leash leash, int signal);
/* Frees it, and lets its thread run on. */
void tracee_detach(struct tracee *tracee, int signal);

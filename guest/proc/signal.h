/* Signals: what the rest of the kernel needs to send them and to wait for them. */
#pragma once

#include <asm/siginfo.h>
#include <asm/signal.h>

#include "guest/kernel/wait.h"

#define SIGNAL_COUNT 64

struct process;

/* Signal N is bit N - 1. */
static inline u64 signal_bit(int signal)
{
    return 1UL << (signal - 1);
}

#define SIGNALS_UNBLOCKABLE (1UL << (SIGKILL - 1) | 1UL << (SIGSTOP - 1))

/* As rt_sigaction passes it. */
struct signal_action {
    uaddr handler;
    u64 flags;
    uaddr restorer;
    u64 mask;
};

#define HANDLER_DEFAULT 0
#define HANDLER_IGNORE  1

struct signal_queue {
    u64 set;
    struct list entries;
};

/* Woken whenever any signal is queued anywhere; signalfd waits here. */
extern struct wait_queue signal_arrivals;

/* Queues for `thread`, or for any thread of `process` if that is NULL. 0 or -EAGAIN. */
int signal_send(struct process *process, struct thread *thread, const siginfo_t *info);
/* From the kernel, to the current thread (SIGPIPE), a process or a process group (a terminal's). */
void signal_self(int signal);
void signal_process(struct process *process, int signal);
void signal_group(int group, int signal);
/* For a fault of the current thread, which it can neither block nor ignore. */
void signal_fault(int signal, int code, uaddr address);
void signal_force(const siginfo_t *info);

/* Whether the current thread should cut its system call short. */
bool signal_interrupts(void);
/* Whether the current thread blocks or ignores a signal. */
bool signal_is_shunned(int signal);

/* What is queued for the current thread or its process, blocked or not. */
u64 signals_queued(void);
/* Takes one of `set` from there. False if there is none. */
bool signal_take(u64 set, siginfo_t *info);

/*
 * For ppoll and its kin: blocks the set at `mask`, if that is not NULL, until the call returns. If
 * it returns -EINTR the handler runs under that mask too. 0, -EINVAL or -EFAULT.
 */
int signal_mask_for_call(uaddr mask, size_t size);

/* For the rest of proc/, and the signal frame. */
void signal_restore_mask(void);
void signal_reset_handlers(struct process *process);
void signal_discard_everywhere(struct process *process, u64 set);
siginfo_t signal_info_from_current(int signal, int code);
stack_t signal_stack_describe(void);
int signal_stack_set(const stack_t *stack);
/* The top of the stack for a handler. `bottom` is 0 unless that is the alternate one. */
uaddr signal_stack_choose(const struct signal_action *action, uaddr stack, uaddr *bottom);
void signal_set_blocked(u64 blocked);
void signal_discard(struct signal_queue *queue, u64 set);
/* The queued instance of a signal from a timer, or NULL. */
siginfo_t *signal_from_timer(struct signal_queue *queue, int timer);
bool signal_is_ignored(const struct process *process, int signal);
/* Acts on what is queued, on the way back to the application. */
void signals_deliver(void);

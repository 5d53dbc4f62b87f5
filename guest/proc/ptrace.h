/*
 * ptrace(2), as the rest of the kernel meets it. Each ptrace_on_* call is about the current thread,
 * does nothing unless that is traced, and may then sleep until the tracer lets it go on. The
 * tracer can change the thread's registers and memory meanwhile.
 */
#pragma once

#include "guest/proc/process.h"

/* Whether the current process may trace another, or look into its memory. */
bool ptrace_may_inspect(const struct process *process);
/* The tracer's pid, or 0. */
int ptrace_tracer_of(const struct thread *thread);
bool ptrace_is_stopped(const struct thread *thread);

/* Around each system call. The first may change current->call. */
void ptrace_on_call_entry(void);
void ptrace_on_call_exit(void);

/* A signal has been taken from its queue. False if the tracer cancels it; it may also change it. */
bool ptrace_on_signal(siginfo_t *info);
/* The thread has been set to run a handler. */
void ptrace_on_handler(void);

/* Whether the thread should cut its system call short to stop; and that stop, on the way out. */
bool ptrace_wants_stop(void);
void ptrace_stop_as_wanted(void);

/* Before `child` can run. Returns the PTRACE_EVENT_* to report once it can, or 0. */
int ptrace_adopt_child(struct thread *child, u64 clone_flags, int exit_signal);
/* Stops for a PTRACE_EVENT_*, if the tracer has asked for that kind. */
void ptrace_on_event(int event, u64 message);
/* A filter has asked for the tracer. False if there is none that wants to know. */
bool ptrace_on_seccomp(u64 message);
void ptrace_on_exec(int former_tid);
/* The thread is about to exit, and is no longer traced afterwards. */
void ptrace_on_exit(int status);

/* The process has ended: its own tracer hears of it, and whatever it traced goes free. */
void ptrace_process_ended(struct process *process);
/* The process has been stopped or continued by a signal. */
void ptrace_job_changed(struct process *process);

enum ptrace_news {
    PTRACE_NO_TRACEE,
    PTRACE_NO_NEWS,
    PTRACE_NEWS,
};

/* For wait: the next stop or end of a tracee that `type` (a P_*) and `id` name. */
enum ptrace_news ptrace_take_news(int type, int id, unsigned options, siginfo_t *info, int *status);

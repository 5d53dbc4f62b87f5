/* How processes and threads begin and end, for the rest of proc/ and kernel/. */
#pragma once

#include "guest/proc/process.h"

/* Programs treat pid 1 specially, so it is only a stand-in, which orphans have for a parent. */
#define INIT_PID  1
#define FIRST_PID 2

#define STATUS_CONTINUED 0xffff

/* Woken whenever any process ends. */
extern struct wait_queue process_ends;

static inline int status_of_exit(int code)
{
    return (code & 0xff) << 8;
}

static inline int status_of_stop(int signal)
{
    return signal << 8 | 0x7f;
}

static inline int status_signal(int status)
{
    return status & 0x7f;
}

static inline int status_code(int status)
{
    return status >> 8 & 0xff;
}

struct process *process_create_first(void);
int pid_allocate(void);
struct thread *thread_create(struct process *process, int tid);
/* The thread may go on using its stack until it leaves the scheduler. */
void thread_destroy(struct thread *thread);
size_t threads_alive(void);

/* The process's main thread, or if that has ended, another. NULL for a zombie. */
struct thread *process_leader(const struct process *process);
/* The process that a pid or a tid names, with 0 for the current one. NULL if there is none. */
struct process *process_named(int id);

/* Tells the user if the program tried to start a child that the spec does not allow. */
void clone_report_refusals(void);

/* Lets go of the current thread's address space: at its exit, or in execve. */
void thread_leave_space(void);
_Noreturn void thread_exit(int status);
/* Has every thread but `spared`, which may be NULL, exit when it next runs. */
void process_doom_threads(struct process *process, const struct thread *spared);
void process_kill(struct process *process, int status);
void process_stop(struct process *process, int signal);
void process_continue(struct process *process);
/* Frees a zombie. */
void process_reap(struct process *process);

/* A SIGCHLD for the process's last change of state. */
siginfo_t process_describe(const struct process *process);
size_t process_peak_pages(const struct process *process);
/* No member has a parent that is in the session but outside the group. */
bool group_is_orphaned(int group);

void capabilities_follow_user(struct credentials *credentials, const struct ids *old_user);
void capabilities_after_exec(struct credentials *credentials);
/* The options of prctl that are about capabilities. */
long capabilities_control(int option, u64 first, u64 second);

/* A descriptor for a process, and the pid that one names; or an error. */
int pidfd_create(int pid, unsigned flags);
int pidfd_pid(int fd, bool *nonblocking);

/* Zeroes the word that holds a thread's id, and wakes one thread that waits on it. */
void futex_clear_and_wake(uaddr address);
/* Marks the robust mutexes that the current thread holds as having lost their owner. */
void futex_abandon_robust(void);

/* Deletes a process's timers. setitimer's and the CPU limit's last through execve. */
void process_timers_clear(struct process *process, bool for_exec);
void process_timers_apply_cpu_limit(struct process *process);

/* Which thread runs. Other parts of the kernel use kernel/wait.h. */
#pragma once

#include "guest/proc/process.h"

/* An interrupt costs about 0.1 ms under PVM. */
#define TIME_SLICE (6 * NS_PER_MS)

void scheduler_init(struct thread *first);

/* Queues a new thread, or one whose process has continued. */
void scheduler_add(struct thread *thread);
/* Books the CPU time that the current thread has used so far. */
void scheduler_charge(void);
void scheduler_yield(void);
/* Sleeps until thread_wake, whatever signals arrive. */
void scheduler_block(void);
/* What an idler runs. */
_Noreturn void scheduler_idle(void);

/* The vCPUs on which a thread may run now: none, while its process is stopped. */
u64 scheduler_vcpus_for(const struct thread *thread);
/* `set` is not empty. The thread runs no more of the application outside it. */
void scheduler_set_affinity(struct thread *thread, u64 set);
/* While a process is confined its threads all run on vCPU 0, whatever their affinity. */
void scheduler_confine(struct process *process, bool confined);

/* From now on no other thread runs. */
void scheduler_monopolise(void);
/* Sleeps until no other thread can run. False if the deadline comes first. */
bool scheduler_await_quiet(u64 deadline);
/* The current thread is gone. */
_Noreturn void scheduler_leave(void);

/* The first thing the kernel does when the application enters it. It takes the lock. */
void scheduler_kernel_entered(void);
/* The last thing the kernel does before the application runs. It releases the lock. */
void scheduler_before_return(void);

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
/* From now on no other thread runs. */
void scheduler_monopolise(void);
/* Sleeps until no other thread can run. False if the deadline comes first. */
bool scheduler_await_quiet(u64 deadline);
/* The current thread is gone. */
_Noreturn void scheduler_leave(void);

/* The first thing the kernel does when the application enters it. */
void scheduler_kernel_entered(void);
/* The last thing the kernel does before the application runs. */
void scheduler_before_return(void);

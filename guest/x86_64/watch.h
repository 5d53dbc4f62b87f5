/* Watchpoints, which a tracer sets through what look like the CPU's debug registers. */
#pragma once

#include "guest/x86_64/thread.h"

struct thread;

/* PTRACE_POKEUSER of one of them: 0, or an error for what cannot be watched. */
int watch_set_register(struct thread *thread, size_t number, u64 value);

/* The rest are about the current thread. */

/* Before the application runs: sees that a write to what is watched will fault. */
void watch_arm(void);
/* After a write fault that has been resolved. */
void watch_note_write(uaddr address);
/* After a debug exception: the si_code of the SIGTRAP to send, or 0 for none. */
int watch_explain_trap(void);

/* The thread will not go on with the instruction that faulted, at least not next. */
void watch_cancel_step(struct arch_thread *arch);

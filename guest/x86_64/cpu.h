/* What the portable parts of the kernel ask of the CPU. */
#pragma once

#include "guest/proc/process.h"

#define CPU_MACHINE     "x86_64"
#define CPU_ELF_MACHINE EM_X86_64

/* Set by every interrupt; cleared by whoever acts on it. */
extern volatile bool interrupt_pending;
extern char first_thread_block[];

void cpu_init(void);

/* Each takes a trip through ring 0. `count` is at most INVALIDATE_MAX. */
void cpu_load_root(u64 physical);
void cpu_invalidate_pages(uaddr first, size_t count);

/* The bytes above a thread's stack that its vector state needs, 64-byte aligned. */
#define VECTOR_STATE_SIZE 2688

/* Sets up the thread that is already running on first_thread_block. */
void cpu_adopt_first_thread(struct thread *thread);
/* Makes `child` return 0 from the current system call, on `stack` and with `tls` unless NULL. */
void cpu_clone_thread(struct thread *child, uaddr stack, const uaddr *tls);
void cpu_switch_threads(struct thread *from, struct thread *to);

/* Clears the current thread's registers, and points them at a new program. */
void cpu_start_program(uaddr entry, uaddr stack);
/* Clears the rest of what an earlier program may have left in the CPU. */
void cpu_forget_program(void);
_Noreturn void return_to_application(void);

uaddr cpu_stack_pointer(void);
/* Makes the call that returned -ERESTARTSYS run again, or fail with EINTR. */
void cpu_resolve_interrupted_call(bool restart);
/* Sets the current thread to run a handler. False if its stack cannot take the frame. */
bool cpu_enter_handler(const struct signal_action *action, const siginfo_t *info, u64 old_blocked);

/* The vector registers, in the format of a signal frame. */
void vector_save(void *state);
void vector_restore(const void *state);
void vector_reset(void);
/* The components that vector_save stores, or 0 if the CPU has only FXSAVE. */
u64 vector_features(void);

/* For the auxiliary vector. */
u64 cpu_hwcap(void);
#define CPU_HWCAP2           2 /* FSGSBASE */
#define CPU_MIN_SIGNAL_STACK 3632

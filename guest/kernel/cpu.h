/*
 * What the portable parts of the kernel ask of the CPU. Besides the functions below, the CPU's
 * header defines:
 *
 *   CPU_NAME_FOR_USERS    how messages name it
 *   CPU_MACHINE           its name for uname and AT_PLATFORM
 *   CPU_ELF_MACHINE       the e_machine of its programs
 *   CPU_HWCAP2            for the auxiliary vector, with cpu_hwcap()
 *   CPU_MIN_SIGNAL_STACK  the room that a signal's frame needs
 *   CPU_CACHE_LINE        in bytes
 *   cpu_pause()           a step of a loop that waits for another vCPU
 *   VECTOR_STATE_SIZE     the bytes above a thread's stack that hold its vector registers
 */
#pragma once

#include "guest/mm/layout.h"
#include "guest/proc/process.h"

#if defined(__x86_64__)
#include "guest/x86_64/cpu.h"
#else
#error "the guest kernel does not support this CPU"
#endif

struct ptrace_syscall_info;

/* Private to each vCPU. Set by every interrupt; cleared by whoever acts on it. */
extern volatile bool interrupt_pending;

/* The THREAD_BLOCK_SIZE bytes on which the kernel starts. */
extern char first_thread_block[];

/* For each vCPU, on itself. */
void cpu_init(void);
/* Has the monitor start a vCPU, which calls `run` on its idler's stack. This allocates. */
void cpu_start(struct vcpu *vcpu, unsigned number, void (*run)(struct vcpu *vcpu));
u64 cpu_hwcap(void);

/* Sets up the thread that is already running on first_thread_block. */
void cpu_adopt_first_thread(struct thread *thread);
/* Sets up a thread that has no application, to call `run` when it is first switched to. */
void cpu_make_kernel_thread(struct thread *thread, void (*run)(void));
/* Makes `child` return 0 from the current system call, on `stack` and with `tls` unless NULL. */
void cpu_clone_thread(struct thread *child, uaddr stack, const uaddr *tls);
/* Returns when some other thread switches back to `from`. */
void cpu_switch_threads(struct thread *from, struct thread *to);

/* Clears the current thread's registers, and points them at a new program. */
void cpu_start_program(uaddr entry, uaddr stack);
/* Clears the rest of what an earlier program may have left in the CPU. */
void cpu_forget_program(void);
/* Abandons the kernel's stack, and leaves through scheduler_before_return. */
_Noreturn void return_to_application(void);

/* The current thread's last step before its page tables are activated, and the application runs. */
void cpu_before_return(void);

uaddr cpu_stack_pointer(void);
uaddr cpu_instruction_pointer(const struct thread *thread);
/* What the thread's system call is about to return. */
long cpu_call_result(const struct thread *thread);
/* Makes the call that a signal has interrupted run again, or fail with EINTR. */
void cpu_resolve_interrupted_call(bool restart);
/* Sets the current thread to run a handler. False if its stack cannot take the frame. */
bool cpu_enter_handler(const struct signal_action *action, const siginfo_t *info, u64 old_blocked);

/* For ptrace. `thread` is the current one, or is stopped. */

/* The requests that deal in registers. -EIO for one that it does not know. */
long cpu_ptrace(struct thread *thread, long request, uaddr address, u64 data);
/* Fills in all but `op`, as for a call's entry. */
void cpu_describe_call(const struct thread *thread, struct ptrace_syscall_info *info);
/* The current thread is about to stop on its way out of the kernel. */
void cpu_prepare_for_tracer(void);
void cpu_set_stepping(struct thread *thread, bool stepping);
void cpu_clear_watchpoints(struct thread *thread);

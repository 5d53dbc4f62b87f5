/* Where entry.S and the C code meet. */
#pragma once

#include "guest/x86_64/thread.h"

#define EXCEPTION_COUNT 20

/* The ring-0 code for each exception, or 0 for one that cannot happen, and for the interrupt. */
extern const u64 trap_gates[EXCEPTION_COUNT];
extern const char interrupt_gate[];
/* Where the `syscall` instruction leads. */
extern const char syscall_entry[];
/* Where a rewritten call site jumps to; see shortcut.c. */
extern const char shortcut_entry[];
/* Where a further vCPU starts. */
extern const char start_further[];
/* Just above the running thread's struct frame. Each entry starts its stack here. */
extern void *kernel_stack_top;

/* Each takes a trip through ring 0, about 30 µs under PVM. `count` is at most INVALIDATE_MAX. */
void cpu_load_root(u64 physical);
void cpu_invalidate_pages(uaddr first, size_t count);

/* Stores the stack pointer in `*from`, and carries on where the one in `to` was stored. */
void cpu_switch_stacks(u64 *from, u64 to);

/* entry.S calls these, in ring 3 and on the thread's kernel stack. */
void trap_handle(struct frame *frame, unsigned vector, u64 error, uaddr address);
void syscall_handle(struct frame *frame);
/* For a call that came by the `syscall` instruction. */
void syscall_handle_trapped(struct frame *frame);

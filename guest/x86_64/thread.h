/* The x86-64 side of a thread, and of a vCPU. */
#pragma once

#include <asm/processor-flags.h>

#include "guest/lib/types.h"

#define DEBUG_REGISTERS 8
#define WATCHPOINTS     4

/* The application's registers, at the top of its thread's kernel stack. entry.S knows the order. */
struct frame {
    u64 r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx;
    u64 rip, cs, rflags, rsp, ss;
};

struct arch_thread {
    struct frame *frame;
    u64 kernel_sp; /* while switched out */
    u64 fs_base, gs_base;
    void *vector_state;
    u64 trap, trap_error;   /* of the last fault, for the signal frame */
    bool stepped_by_tracer; /* the trap flag in the frame is not the application's */

    /* See watch.c. */
    u64 debug[DEBUG_REGISTERS];
    bool steps_over_write;
    uaddr written_address;
    u64 watched_before[WATCHPOINTS];
};

/* See tree.c. */
struct arch_vcpu {
    u64 *directories;             /* its map of the kernel; NULL for vCPU 0, which has tables.S's */
    struct tree *tree;            /* the one that it has loaded, or is about to */
    uaddr stale_start, stale_end; /* the end is 0 if nothing is stale */
};

static inline void frame_get_arguments(const struct frame *frame, u64 arguments[6])
{
    arguments[0] = frame->rdi;
    arguments[1] = frame->rsi;
    arguments[2] = frame->rdx;
    arguments[3] = frame->r10;
    arguments[4] = frame->r8;
    arguments[5] = frame->r9;
}

/* Takes those of the flags that an application may choose. */
static inline void frame_set_flags(struct frame *frame, u64 flags)
{
    const u64 allowed = X86_EFLAGS_CF | X86_EFLAGS_PF | X86_EFLAGS_AF | X86_EFLAGS_ZF |
                        X86_EFLAGS_SF | X86_EFLAGS_TF | X86_EFLAGS_DF | X86_EFLAGS_OF |
                        X86_EFLAGS_AC | X86_EFLAGS_RF;
    frame->rflags = (flags & allowed) | X86_EFLAGS_IF | X86_EFLAGS_FIXED;
}

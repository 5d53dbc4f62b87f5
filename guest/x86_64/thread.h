/* The x86-64 side of a thread. */
#pragma once

#include "guest/lib/types.h"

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
    u64 trap, trap_error; /* of the last fault, for the signal frame */
};

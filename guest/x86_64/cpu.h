/* The constants, and the one inline function, that guest/kernel/cpu.h describes. */
#pragma once

#define CPU_NAME_FOR_USERS   "x86-64"
#define CPU_MACHINE          "x86_64"
#define CPU_ELF_MACHINE      EM_X86_64
#define CPU_HWCAP2           2 /* FSGSBASE */
#define CPU_MIN_SIGNAL_STACK 3632
#define CPU_CACHE_LINE       64

/* XSAVE's standard format up to AVX-512, and a multiple of the 64 bytes that it is aligned to. */
#define VECTOR_STATE_SIZE 2688

static inline void cpu_pause(void)
{
    __asm__ volatile("pause");
}

/* The constants that guest/kernel/cpu.h describes. */
#pragma once

#define CPU_NAME_FOR_USERS   "x86-64"
#define CPU_MACHINE          "x86_64"
#define CPU_ELF_MACHINE      EM_X86_64
#define CPU_HWCAP2           2 /* FSGSBASE */
#define CPU_MIN_SIGNAL_STACK 3632

/* XSAVE's standard format up to AVX-512, and a multiple of the 64 bytes that it is aligned to. */
#define VECTOR_STATE_SIZE 2688

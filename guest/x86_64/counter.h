/* See guest/vdso/counter.h. */
#pragma once

#include <asm/unistd.h>
#include <stdint.h>

static inline uint64_t counter_read(void)
{
    return __builtin_ia32_rdtsc();
}

static inline void counter_fence(void)
{
    __asm__ volatile("lfence" : : : "memory");
}

static inline long counter_ask_kernel(int id, void *time)
{
    long result = __NR_clock_gettime;
    __asm__ volatile("syscall" : "+a"(result) : "D"(id), "S"(time) : "rcx", "r11", "memory");
    return result;
}

/*
 * System calls are defined where they belong, and find their own way into the table:
 *
 *     SYSCALL(read, int fd, uaddr buffer, size_t size)
 *     {
 *         ...
 *     }
 *
 * defines `static long sys_read(…)` for __NR_read. Parameters are integers of any width; a call
 * with none takes `void`. A call that is not defined returns ENOSYS, and is named to the user if
 * the task fails.
 */
#pragma once

#include <asm/unistd.h>

#include "guest/lib/types.h"

/* A result from -1 to -ERRNO_MAX is an error. */
#define ERRNO_MAX 4095

struct syscall {
    void (*handler)(void);
    u64 number;
    const char *parameters; /* as declared, for --trace */
};

#define SYSCALL(name, ...)                                                                         \
    static long sys_##name(__VA_ARGS__);                                                           \
    __attribute__((used, aligned(8),                                                               \
                   section(".syscalls"))) static const struct syscall syscall_##name = {           \
        (void (*)(void))sys_##name, __NR_##name, #__VA_ARGS__};                                    \
    static long sys_##name(__VA_ARGS__)

void syscalls_init(void);
/* NULL for a number that has none. */
const char *syscall_name(u64 number);
long syscall_dispatch(u64 number, const u64 arguments[6]);

/* Tells the user which calls returned ENOSYS, leaving out those that runtimes only probe for. */
void syscalls_report_missing(void);

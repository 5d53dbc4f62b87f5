/* The system call filter of a jail. Only base/jail.c installs one. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#define JAIL_RULES_MAX 128

/* The first rule that matches a call decides it. Give each its reason in a comment. */
struct jail_rule {
    uint32_t call;
    uint32_t argument, mask, value; /* matches when the argument's low 32 bits, masked, are value */
    uint32_t error;                 /* if not 0, the call fails with this errno and does nothing */
};

/* clang-format off */
#define JAIL_ALLOW(name)                            {SYS_##name, 0, 0, 0, 0}
#define JAIL_ALLOW_IF(name, index, value)           {SYS_##name, index, ~0U, (uint32_t)(value), 0}
#define JAIL_ALLOW_MASKED(name, index, mask, value) {SYS_##name, index, mask, value, 0}
#define JAIL_REFUSE(name, error)                    {SYS_##name, 0, 0, 0, error}
/* clang-format on */

/*
 * From now on, a call that matches neither these rules nor those that every jail shares kills the
 * process. A failure leaves its cause in errno.
 */
bool seccomp_install(const struct jail_rule *rules, size_t count);

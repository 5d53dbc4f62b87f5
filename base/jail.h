/*
 * Confinement, for every process but the launcher. A process opens what it needs, enters its jail,
 * and only then reads an untrusted byte. There is no way out and no way to turn it off.
 *
 * In the jail a process has no capabilities, gains no privileges, dumps no core, cannot be traced
 * by its own user, dies with its parent, and is killed by SIGSYS at any system call that is not in
 * its table. Every jail allows the calls that libc needs for memory (never executable), clocks,
 * randomness, close, signal return, abort and exit: see jail.c.
 *
 * Where the kernel has Landlock, that is a second wall, against a mistake in a table: whatever the
 * table allows, the process opens no file, and as far as the kernel can refuse it, binds or
 * connects no TCP socket and reaches no other process by a signal or an abstract socket.
 */
#pragma once

#include <sys/syscall.h>

#include "base/error.h"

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

struct jail {
    const struct jail_rule *rules;
    size_t count;
    /* Root becomes the user `nobody`, unless the process must make files that its user owns. */
    bool keep_user;
    /* It is a command of the user's own, and so may run on when the shell that started it ends. */
    bool outlives_parent;
    bool connects; /* it may make TCP connections */
    int folder;    /* unless 0, a descriptor of the one folder that it may make files under */
};

/* Call it while the process has one thread. After a failure the process must exit. */
bool jail_enter(const struct jail *jail, struct error *error);

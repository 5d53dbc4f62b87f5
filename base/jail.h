/*
 * Confinement, for every process but the launcher. A process opens what it needs, enters its jail,
 * and only then reads an untrusted byte. There is no way out and no way to turn it off.
 *
 * In the jail a process has no capabilities, gains no privileges, dumps no core, cannot be traced
 * by its own user, dies with its parent, and is killed by SIGSYS at any system call that is not in
 * its table. Every jail allows the calls that libc needs for memory (never executable), clocks,
 * randomness, close, signal return, abort and exit: see seccomp.c.
 *
 * Where the kernel has Landlock, that is a second wall, against a mistake in a table: whatever the
 * table allows, the process opens no file, and as far as the kernel can refuse it, binds or
 * connects no TCP socket and reaches no other process by a signal or an abstract socket.
 */
#pragma once

#include "base/error.h"
#include "base/seccomp.h"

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

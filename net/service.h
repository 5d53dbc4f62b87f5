/* What the gateway and the broker share as processes. */
#pragma once

#include <errno.h>

#include "base/jail.h"
#include "base/json.h"
#include "policy/keys.h"

/* The start of both jails' tables. */
/* clang-format off */
#define SERVICE_JAIL_RULES                                                                         \
    JAIL_ALLOW(ppoll),          /* the loop */                                                     \
    JAIL_ALLOW(sendmsg),        /* channels and frames, whose peers are fixed */                   \
    JAIL_ALLOW(recvmsg),        /* channels */                                                     \
    JAIL_ALLOW(getpid),         /* OpenSSL's generator looks for a fork */                         \
    JAIL_ALLOW(futex),          /* pthread_once, in OpenSSL */                                     \
    JAIL_ALLOW(sysinfo),        /* qsort sizes its scratch space */                                \
    JAIL_REFUSE(openat, EACCES) /* libraries look for files that they can do without */
/* clang-format on */

/* Readies the process and its libraries for a jail, and returns the launcher's start message. */
json_t *service_start(int *file);

/* Reads a key that a message holds as 64 hexadecimal digits, and wipes those. */
bool service_read_key(const json_t *message, const char *name, struct key *key);

/* Enters the jail, and only then runs the fibers that have been started. */
_Noreturn void service_run(const struct jail *jail);

/* Says why, and exits. */
_Noreturn void service_fail(const char *reason);

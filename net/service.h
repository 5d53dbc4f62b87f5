/* What the gateway and the broker share as processes. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "policy/keys.h"

/* Readies the process and its libraries for a jail, and returns the launcher's start message. */
json_t *service_start(int *file, struct error *error);

/* Reads a key that a message holds as 64 hexadecimal digits. */
bool service_read_key(const json_t *message, const char *name, struct key *key);

/* Says why, and exits. */
_Noreturn void service_fail(const char *name, const char *reason);

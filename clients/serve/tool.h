/* Running a cordon command to its end, such as `build` or `inspect`. */
#pragma once

#include "base/error.h"

/*
 * `argv` starts with "cordon". Its stdout is appended to `out`, and its stderr is the server's.
 * False unless it exits with 0.
 */
bool tool_run(const char *const *argv, struct buffer *out, struct error *error);

/* `cordon run --trace`: one note for each system call. */
#pragma once

#include "guest/kernel/syscall.h"
#include "guest/lib/format.h"

/* Starts the line before the call can change its arguments. `call` is NULL if it is missing. */
void trace_call(struct text *line, u64 number, const struct syscall *call, const u64 arguments[6]);
/* Prints the line, and frees it. */
void trace_result(struct text *line, long result);

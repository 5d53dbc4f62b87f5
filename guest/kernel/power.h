/* Talking to the user, and ending the task. */
#pragma once

#include "guest/lib/types.h"

/* One line for the user, without its newline. Does not sleep or allocate. */
void note(const char *format, ...) PRINTF_LIKE(1);

/* `reason` is a POWER_* of guest/abi/machine.h. */
_Noreturn void power_off(unsigned reason, unsigned code);

/* The program has ended: drains its output, exports its files and powers off. */
_Noreturn void task_finish(int wait_status);

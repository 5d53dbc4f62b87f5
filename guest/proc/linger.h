/* What becomes of the program's children when the program itself has ended. */
#pragma once

#include <stdbool.h>

/* Whether any process but the current one is alive. */
bool linger_is_needed(void);

/*
 * Sleeps while the other processes have work to do, for a bounded time, and tells the user if some
 * were cut off. The caller is the program's last thread, which has closed its files.
 */
void linger(void);

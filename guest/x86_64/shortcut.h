/* System calls that skip the trap. */
#pragma once

#include "guest/x86_64/thread.h"

/* Notes a call that came by the `syscall` instruction, and rewrites its site if it is a busy one.
 */
void shortcut_consider(const struct frame *frame);

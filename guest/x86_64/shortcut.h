/* System calls that skip the trap. */
#pragma once

#include "guest/x86_64/thread.h"

/* Notes a call that came by the `syscall` instruction, and rewrites its site if it is a busy one.
 */
void shortcut_consider(const struct frame *frame);

/*
 * Before a signal handler sees the frame. If it is on its way through a stub, moves it to the call
 * that it is making, since thread cancellation and unwinders go by that address.
 */
void shortcut_back_out(struct frame *frame);

/*
 * The vector registers. The kernel is compiled not to use them, so they stay the application's
 * until it switches threads or runs a signal handler. A state has the format of a signal frame.
 */
#pragma once

#include "guest/lib/types.h"

void vector_save(void *state);
void vector_restore(const void *state);
/* Clears whatever in a state from the application would make vector_restore fault. */
void vector_make_loadable(void *state);
/* Gives the current thread the registers that a new program starts with. */
void vector_reset(void);
/* The components that vector_save stores, or 0 if the CPU has only FXSAVE. */
u64 vector_features(void);

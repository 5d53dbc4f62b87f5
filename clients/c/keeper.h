/*
 * The kernel can signal a child when its parent dies, but it takes the parent to be a thread. So
 * each task has a keeper: a thread with all signals blocked, which starts cordon, lives until
 * cordon has ended, and collects its result. It dies early only with the whole program, or by its
 * exec.
 */
#pragma once

#include "clients/c/launch.h"

#pragma GCC visibility push(hidden)

/* Returns 0 once cordon is executing, and then there is a keeper to join; or a negated errno. */
int cordon_keeper_start(struct cordon_task *task, const struct launch *launch);

#pragma GCC visibility pop

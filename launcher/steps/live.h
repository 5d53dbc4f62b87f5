/*
 * A live task (docs/live.md): one that runs on between its client's calls, with checkpoints that
 * last until they are released.
 *
 * The guest has cordon's own stdin and stdout, so its bytes pass straight between the monitor and
 * the client. The launcher never sees them, and knows nothing of what the two say to each other.
 * The control protocol has a socket of its own, which the guest cannot reach.
 */
#pragma once

#include "launcher/task/description.h"

/* Says its own errors, and returns the exit status. `control` is a connected stream socket. */
int live_run(const struct task_description *description, int control);

/* Which process pays when memory has run out, and keeping a flood of processes from causing that.
 */
#pragma once

#include "guest/lib/types.h"

struct process;

/* The range of /proc/PID/oom_score_adj. A process with the least is never chosen. */
#define OOM_ADJUSTMENT_LEAST (-1000)
#define OOM_ADJUSTMENT_MOST  1000

/*
 * Kills the process with the highest score, and frees its private memory at once. If that is the
 * program, or there is none to kill, it ends the task. It neither allocates nor sleeps.
 */
void oom_kill(void);

/* How many processes oom_kill has killed, for /proc/vmstat. */
unsigned long oom_kill_count(void);

/* What /proc/PID/oom_score shows: from 0 to 1,333, as on Linux. */
long oom_shown_score(const struct process *process);

/* Whether memory allows one more thread. `copied` is the process that a fork copies, or NULL. */
bool oom_allows_clone(const struct process *copied);

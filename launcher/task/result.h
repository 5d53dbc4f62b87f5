/* What is reported about a task that has ended: the result and the receipt (docs/commands.md). */
#pragma once

#include "launcher/log/log.h"
#include "launcher/task/limits.h"
#include "launcher/task/load.h"

/* The parts that are reported on. After a refusal, any of them may still be zeros. */
struct result_sources {
    const struct ending *ending;
    const struct loaded_task *loaded;
    const struct monitor *monitor;
    const struct task_clock *clock;
    const struct task_log *log;
    const struct files *files;
    const json_t *network_state; /* the broker's last, or NULL */
    const char *checkpoint;      /* the digest of the one that was resumed, or NULL */
};

/* A new object, with the members that the result shares with the log's last record. */
json_t *result_summary(const struct result_sources *sources);

/* A new object: the whole result, but for the timings. */
json_t *result_whole(const struct result_sources *sources);

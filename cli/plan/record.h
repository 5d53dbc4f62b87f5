/* --plan: an approver that approves nothing, and records each write in a plan instead. */
#pragma once

#include <jansson.h>

#include "base/sha256.h"

struct task;

struct plan_recorder {
    const char *path; /* NULL until the file is open */
    int fd;
    uint64_t size;
    json_int_t count;
    struct sha256 hash;
};

/* Both do nothing without --plan. Start it once the log has given the task its id. */
bool plan_record_start(struct task *task);
bool plan_record_finish(struct task *task);

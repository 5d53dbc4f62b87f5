/* Where a task starts, with --from or --warm, and what a checkpoint of it must say. */
#pragma once

#include "image/build/draft.h"
#include "launcher/steps/file.h"
#include "launcher/task/task.h"

/* The cache of warm starts: a folder of checkpoints, each named by a hash of what it is for. */
#define WARM_FOLDER    "warm"
#define WARM_NAME_SIZE (2 * sizeof(struct digest))

/* A command sets `task`, and leaves the rest {0}. */
struct start {
    struct task *task;
    struct checkpoint checkpoint;
    struct digest_text digest;
    struct buffer args;  /* of a resumed task */
    struct digest nonce; /* a resumed task keeps it */
    struct digest seed;  /* of the CA's key */
    struct draft warm;   /* one that is being made */
    char warm_name[WARM_NAME_SIZE + 1];
};

/* The task's stages after task_begin, up to and with task_boot. `streams` are the guest's. */
bool start_task(struct start *start, const int streams[3]);
/* As task_finish. It also keeps a warm start that was made. */
int start_finish(struct start *start);

/* Seals a file that the monitor has saved, and puts it in place, with the broker's state if any. */
bool start_save(const struct start *start, json_t *network, struct draft *draft, const char *name,
                struct digest *digest);

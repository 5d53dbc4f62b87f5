/* Where a task starts, with --from or --warm, and what a checkpoint of it must say. */
#pragma once

#include "cli/steps/file.h"
#include "cli/task/task.h"
#include "image/build/draft.h"

/* {0} before start_open. */
struct start {
    struct checkpoint checkpoint;
    struct digest_text digest;
    struct buffer args;  /* of a resumed task */
    struct digest nonce; /* with the user's key it gives the CA's; a resumed task keeps it */
    struct draft warm;   /* one that is being made */
    char warm_name[2 * sizeof(struct digest) + 1];
};

/* These three come after task_load, task_open_grants and task_finish. */
bool start_open(struct start *start, struct task *task);
bool start_bind(struct start *start, struct task *task);
void start_close(struct start *start, struct task *task);

/* Seals a file that the monitor has saved, and puts it in place. `network` is the broker's state.
 */
bool start_save(const struct start *start, struct task *task, json_t *network, struct draft *draft,
                const char *name, struct digest *digest, struct error *error);

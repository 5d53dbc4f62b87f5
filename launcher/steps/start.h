/*
 * Where a guest starts: from its boot, a saved checkpoint or a warm start (docs/steps.md). This is
 * also where a checkpoint gets its facts, which say what task it suits.
 *
 * A checkpoint is code that will run under the image's grants. So none reaches the monitor before
 * checkpoint_check has accepted it, and its facts cannot widen the task: they give arguments, which
 * the guest holds already, and the broker's state, which only narrows.
 */
#pragma once

#include "launcher/files/files.h"
#include "launcher/steps/file.h"
#include "launcher/steps/trial.h"
#include "launcher/steps/warm_cache.h"
#include "launcher/task/load.h"
#include "vmm/monitor.h"

struct start {
    const struct task_description *description;
    struct loaded_task *loaded; /* a resumed task gets the checkpoint's arguments */
    struct files *files;        /* a resumed task may get files from the checkpoint */

    /* A command may set `stepped` before start_choose, which fills in the rest. */
    struct monitor_checkpoints for_monitor;

    struct checkpoint checkpoint; /* the one that the guest starts from */
    struct digest_text digest;    /* of that; empty if the guest boots */
    struct buffer args;           /* of a resumed task */
    struct warm_cache warm;
    struct trial trial;

    /* All tasks that come from one boot share it, so that they trust the same CA. */
    struct digest nonce;
};

/* Whether the task starts from a checkpoint, or may make one. */
bool start_has_checkpoints(const struct start *start);

/* Opens and checks the checkpoint, if there is one. It comes once the task is loaded. */
bool start_choose(struct start *start, bool terminal_input, struct error *error);

/* Each of these is NULL unless it applies. */
const char *start_checkpoint_digest(const struct start *start);
const json_t *start_network_state(const struct start *start);

/* The seed of the CA's key, which no checkpoint holds. The caller wipes it. */
bool start_make_ca_seed(const struct start *start, struct digest *seed, struct error *error);

/* Once the file grants are open: notes which hold other content than in the resumed task. */
bool start_compare_bindings(struct start *start, struct error *error);

struct saving {
    bool carries_files;   /* the checkpoint gets a copy of each input and volume */
    struct digest digest; /* the checkpoint's, once it is sealed */
};

/* Seals a file that the monitor has saved, with the broker's state if there is any. */
bool start_seal(const struct start *start, int fd, json_t *network_state, struct saving *saving,
                struct error *error);

/*
 * After the task: keeps the warm start, if one was being made. `left` are the limits for its trial.
 * With NULL there is no time for one.
 */
void start_finish(struct start *start, const struct monitor *monitor, const struct limits *left);

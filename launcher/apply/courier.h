/*
 * The launcher's side of launcher/apply/protocol.h. The courier has parsed hostile bytes, so all
 * that it says is checked here before it is used as an index, a file's name or a mark.
 */
#pragma once

#include "base/process.h"
#include "base/sha256.h"
#include "launcher/apply/journal.h"
#include "launcher/task/life.h"
#include "policy/table.h"

/* All that the launcher knows of a write. */
struct planned_write {
    size_t index;
    unsigned id;
    char grant[TABLE_NAME_MAX + 1];
    struct digest_text digest; /* the broker's, of the whole request */
};

/* {0} has not been started. */
struct courier {
    struct process process;
    int channel;

    /* Of the plan. */
    struct digest digest, image;
    char task[PLAN_TASK_SIZE + 1];
    long long exit;
    struct planned_write *writes; /* their ids ascend */
    size_t write_count;
};

/* Starts it, and has it read the plan. This and courier_show block. */
bool courier_start(struct courier *courier, const char *plan_path, struct error *error);
void courier_stop(struct courier *courier);

bool courier_show(const struct courier *courier, const struct planned_write *write,
                  struct error *error);

/*
 * Turns the loop until the write has had its answer. `grant` is the one that it names, or NULL, and
 * `exchanges` the link to the broker. Appends why it was not applied to `reason`, unescaped. If the
 * task ends first, the outcome is unknown.
 */
struct mark courier_send(const struct courier *courier, const struct planned_write *write,
                         const struct grant *grant, int exchanges, struct life *life,
                         struct buffer *reason);

/*
 * The kept steps of a task. Each is a snapshot, and one map for RAM and each writable disk. Any can
 * be dropped or restored whatever becomes of the others, and either costs by the pages that differ.
 *
 * Their pages take at most twice the guest's memory, and in a file twice what the scratch disk
 * holds. To make room the step that was least recently
 * taken or restored is dropped, but the first one last. A single state always fits, since a disk
 * holds its own present content.
 *
 * In a lasting history no step is dropped until it is released. A step that does not fit is refused
 * instead.
 */
#pragma once

#include "vmm/checkpoint/pool.h"
#include "vmm/checkpoint/snapshot.h"

#define HISTORY_STEPS_MAX 256

struct history {
    struct machine *machine;
    struct pool pool;
    struct track *tracks; /* RAM, and then the disks */
    size_t track_count;
    struct kept_step *steps; /* the first, and then by last use */
    size_t step_count;
    bool lasting;
    bool overflows;    /* the pool has a file */
    uint64_t reserved; /* pages of the pool that a lasting history holds back for its disks */
    bool protects_a_step;
    uint64_t protected_step;
    uint64_t changed_pages; /* a count of those copied, for the caller to reset */
};

/* Comes before the guest runs. The history stays where it is from then on. */
bool history_begin(struct history *history, struct machine *machine, bool lasting,
                   struct error *error);

enum keeping {
    KEEPING_DONE,
    KEEPING_REFUSED, /* by a lasting history, which is as it was. `error` says why */
    KEEPING_FAILED,  /* the guest cannot go on */
};

enum keeping history_keep(struct history *history, uint64_t number, struct error *error);
void history_release(struct history *history, struct kept_step *step);

/* Makes this step, in place of any other, the very last to be dropped for lack of room. */
void history_protect(struct history *history, uint64_t number);

/* NULL if the step is not kept. */
struct kept_step *history_find(const struct history *history, uint64_t number);

/* After a failure the guest cannot go on. */
bool history_roll_back(struct history *history, struct kept_step *step, struct error *error);

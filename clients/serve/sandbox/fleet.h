/*
 * All of the server's sandboxes and snapshots, and the changes in their lives.
 *
 * A sandbox runs, or is paused. Once resumed it keeps its stored record, so if the server is killed
 * it comes back as it was last paused.
 *
 * The fleet's lock covers the list and each member's record and vm, and is never held while
 * anything slow happens. A member's `change` lock is held through a pause, a resume or a kill. It
 * is taken first.
 */
#pragma once

#include "clients/serve/sandbox/template.h"

struct sandbox {
    struct record record;
    struct vm *vm;   /* NULL unless it runs */
    uint64_t memory; /* what it has reserved */
    json_t *metrics; /* the samples that were asked for so far */
    bool is_gone, is_expiring;

    struct fleet *fleet;
    pthread_mutex_t change;
    unsigned references;
    struct sandbox *next;
};

struct fleet {
    const struct store *store;
    const struct templates *templates;
    uint64_t running_max, memory_max; /* 0 for no bound on memory but the host's */

    pthread_mutex_t lock;
    struct sandbox *members;
    uint64_t count, running, memory;
    bool is_closing;
};

/* Milliseconds since 1970. */
int64_t fleet_now(void);

/* Takes in what is stored, and sweeps the rest. The members above `lock` must be set. */
bool fleet_open(struct fleet *fleet, struct error *error);

/* Returns a new reference, or NULL. A snapshot is found by its name too. */
struct sandbox *fleet_find(struct fleet *fleet, const char *id);
struct sandbox *fleet_find_snapshot(struct fleet *fleet, const char *id_or_name);
/* Returns the newest member whose record passes the test, which runs under the fleet's lock. */
struct sandbox *fleet_search(struct fleet *fleet,
                             bool (*test)(const struct record *record, const void *context),
                             const void *context);
/* Calls `visit` for each member, under the fleet's lock. */
void fleet_visit(struct fleet *fleet, void (*visit)(const struct sandbox *sandbox, void *context),
                 void *context);

/* Takes NULL too, and suits CLEANUP. */
void sandbox_release(struct sandbox **reference);
/* A copy, for record_free. */
struct record sandbox_record(struct sandbox *sandbox);
/* A new reference, or NULL if it does not run. */
struct vm *sandbox_vm(struct sandbox *sandbox);

/* For lifecycle.c. Each takes the fleet's lock. */

/* Makes room for one more running sandbox with this memory limit, or says which bound is met. */
bool fleet_reserve(struct fleet *fleet, uint64_t memory, struct failure *failure);
void fleet_unreserve(struct fleet *fleet, uint64_t memory);
/* Takes the record and the vm on success, and returns a reference. */
struct sandbox *fleet_add(struct fleet *fleet, struct record *record, struct vm *vm,
                          uint64_t memory, struct failure *failure);
void fleet_remove(struct sandbox *sandbox);
struct sandbox *sandbox_hold(struct sandbox *sandbox);

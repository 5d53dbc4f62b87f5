#include "clients/serve/sandbox/lifecycle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define CLOSING_THREADS 8
#define PAUSE_RETRY_MS  60000
#define SHOWN_ID        "%.8s" /* the whole id would open the sandbox's public ports */

/* On success the vm has a reservation of *memory. */
static struct vm *boot(struct fleet *fleet, const struct record *record, uint64_t *memory,
                       struct failure *failure)
{
    const struct template *template = templates_find(fleet->templates, record->template);
    if (!template)
        return refuse_null(failure, FAILURE_CONFLICT, "the server no longer offers the template %s",
                           record->template);

    *memory = template->memory;
    if (!fleet_reserve(fleet, *memory, failure))
        return NULL;

    /* Guard: own-machine */
    struct vm *vm = template_boot(template, record, failure);
    if (!vm)
        fleet_unreserve(fleet, *memory);
    return vm;
}

static void discard(struct fleet *fleet, struct vm *vm, uint64_t memory, const char *why)
{
    vm_stop(vm, why);
    vm_release(&vm);
    fleet_unreserve(fleet, memory);
}

struct sandbox *sandbox_create(struct fleet *fleet, const struct record *wanted,
                               struct failure *failure)
{
    uint64_t memory;
    struct vm *vm = boot(fleet, wanted, &memory, failure);
    if (!vm)
        return NULL;

    CLEANUP(record_free) struct record record = record_copy(wanted);
    record.id = token_new();
    record.access_token = token_new();
    record.traffic_token = token_new();
    record.checkpoint = (struct token){""};
    record.started_ms = fleet_now();
    record.ends_ms = record.started_ms + record.timeout_ms;

    struct sandbox *sandbox = fleet_add(fleet, &record, vm, memory, failure);
    if (!sandbox)
        discard(fleet, vm, memory, "the server has no room for it");
    return sandbox;
}

/* All that follows, up to the expiry, is called with `change` held, or takes it. */

static bool check_present(const struct sandbox *sandbox, struct failure *failure)
{
    if (sandbox->is_gone)
        return refuse(failure, FAILURE_NOT_FOUND, "the sandbox has gone");
    return true;
}

static bool check_running(const struct sandbox *sandbox, struct failure *failure)
{
    if (!check_present(sandbox, failure))
        return false;
    if (!sandbox->vm)
        return refuse(failure, FAILURE_CONFLICT, "the sandbox is paused");
    return true;
}

static void stop(struct sandbox *sandbox, const char *why)
{
    struct vm *vm = sandbox->vm;
    if (!vm)
        return;

    pthread_mutex_lock(&sandbox->fleet->lock);
    sandbox->vm = NULL;
    pthread_mutex_unlock(&sandbox->fleet->lock);
    discard(sandbox->fleet, vm, sandbox->memory, why);
}

static void destroy(struct sandbox *sandbox, const char *why)
{
    fleet_remove(sandbox);
    store_remove(sandbox->fleet->store, &sandbox->record);
    stop(sandbox, why);
}

static bool save(struct sandbox *sandbox, struct record *copy, struct failure *failure)
{
    if (!check_running(sandbox, failure))
        return false;

    struct token name = token_new();
    CLEANUP(free_text) char *path = store_checkpoint_path(sandbox->fleet->store, &name);
    if (!vm_save(sandbox->vm, path, failure))
        return false;

    *copy = sandbox_record(sandbox);
    copy->checkpoint = name;
    return true;
}

/* A record that failed to be written may have replaced the old one, so its checkpoint stays. */
static bool keep(const struct store *store, const struct record *record, struct failure *failure)
{
    if (!store_write(store, record, &failure->error))
        return refuse(failure, FAILURE_INTERNAL, "%s", failure->error.text);
    return true;
}

/* Stores its present state, in place of what was stored before. */
static bool store_state(struct sandbox *sandbox, struct failure *failure)
{
    struct fleet *fleet = sandbox->fleet;
    CLEANUP(record_free) struct record saved = {0};
    if (!save(sandbox, &saved, failure))
        return false;
    if (!keep(fleet->store, &saved, failure))
        return false;

    store_remove_checkpoint(fleet->store, &sandbox->record.checkpoint);
    pthread_mutex_lock(&fleet->lock);
    sandbox->record.checkpoint = saved.checkpoint;
    pthread_mutex_unlock(&fleet->lock);
    return true;
}

static bool put_away(struct sandbox *sandbox, struct failure *failure)
{
    if (!store_state(sandbox, failure))
        return false;

    stop(sandbox, "it was paused");
    return true;
}

bool sandbox_pause(struct sandbox *sandbox, struct failure *failure)
{
    HOLD(&sandbox->change);
    return put_away(sandbox, failure);
}

static void set_end(struct sandbox *sandbox, int64_t ends_ms)
{
    HOLD(&sandbox->fleet->lock);
    sandbox->record.ends_ms = ends_ms;
}

static bool resume(struct sandbox *sandbox, int64_t timeout_ms, struct failure *failure)
{
    uint64_t memory;
    struct vm *vm = boot(sandbox->fleet, &sandbox->record, &memory, failure);
    if (!vm)
        return false;

    HOLD(&sandbox->fleet->lock);
    sandbox->vm = vm;
    sandbox->memory = memory;
    sandbox->record.started_ms = fleet_now();
    sandbox->record.ends_ms = sandbox->record.started_ms + timeout_ms;
    json_array_clear(sandbox->metrics);
    return true;
}

bool sandbox_connect(struct sandbox *sandbox, int64_t timeout_ms, struct failure *failure)
{
    HOLD(&sandbox->change);
    if (!check_present(sandbox, failure))
        return false;
    if (!sandbox->vm)
        return resume(sandbox, timeout_ms, failure);

    set_end(sandbox, MAX(sandbox->record.ends_ms, fleet_now() + timeout_ms));
    return true;
}

bool sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout_ms, struct failure *failure)
{
    HOLD(&sandbox->change);
    if (!check_running(sandbox, failure))
        return false;

    set_end(sandbox, fleet_now() + timeout_ms);
    return true;
}

static bool revoke_all(struct vm *vm, struct failure *failure)
{
    json_auto_t *status = vm_request(vm, json_pack("{ss}", "op", "status"), failure);
    if (!status)
        return false;

    const char *name;
    json_t *grant;
    json_object_foreach (json_object_get(status, "grants"), name, grant) {
        json_auto_t *reply =
            vm_request(vm, json_pack("{ss ss}", "op", "revoke", "grant", name), failure);
        if (!reply)
            return false;
    }
    return true;
}

bool sandbox_go_offline(struct sandbox *sandbox, struct failure *failure)
{
    HOLD(&sandbox->change);
    if (!check_running(sandbox, failure))
        return false;
    if (!revoke_all(sandbox->vm, failure))
        return false;

    pthread_mutex_lock(&sandbox->fleet->lock);
    sandbox->record.is_offline = true;
    pthread_mutex_unlock(&sandbox->fleet->lock);

    /* Otherwise a crash of the server would bring it back with its network. */
    if (*sandbox->record.checkpoint.text)
        return store_state(sandbox, failure);
    return true;
}

bool sandbox_kill(struct sandbox *sandbox, struct failure *failure)
{
    HOLD(&sandbox->change);
    if (!check_present(sandbox, failure))
        return false;

    destroy(sandbox, "it was killed");
    return true;
}

bool sandbox_copy(struct sandbox *sandbox, struct record *copy, struct failure *failure)
{
    HOLD(&sandbox->change);
    return save(sandbox, copy, failure);
}

struct sandbox *sandbox_snapshot(struct sandbox *sandbox, const char *name, struct failure *failure)
{
    struct fleet *fleet = sandbox->fleet;
    CLEANUP(record_free) struct record record = {0};
    if (!sandbox_copy(sandbox, &record, failure))
        return NULL;

    record.is_snapshot = true;
    record.source = record.id;
    record.id = token_new();
    record.started_ms = fleet_now();
    snprintf(record.name, sizeof record.name, "%s", name);

    struct sandbox *snapshot = NULL;
    if (keep(fleet->store, &record, failure))
        snapshot = fleet_add(fleet, &record, NULL, 0, failure);
    if (!snapshot)
        store_remove(fleet->store, &record);
    return snapshot;
}

/* A sandbox that cannot be paused runs on, and is tried again, since a kill would lose it. */
static void expire(struct sandbox *sandbox)
{
    HOLD(&sandbox->change);
    struct error why;
    if (!sandbox->vm)
        return;

    if (!vm_is_alive(sandbox->vm, &why)) {
        say("the sandbox " SHOWN_ID " has ended: %s", sandbox->record.id.text, why.text);
        destroy(sandbox, why.text);
        return;
    }
    if (fleet_now() < sandbox->record.ends_ms)
        return;

    struct failure failure;
    if (!sandbox->record.pauses_at_timeout) {
        destroy(sandbox, "its time was up");
    } else if (!put_away(sandbox, &failure)) {
        say("cannot pause the sandbox " SHOWN_ID ": %s", sandbox->record.id.text,
            failure.error.text);
        set_end(sandbox, fleet_now() + PAUSE_RETRY_MS);
    }
}

static void *run_expiry(void *argument)
{
    struct sandbox *sandbox = argument;
    expire(sandbox);

    pthread_mutex_lock(&sandbox->fleet->lock);
    sandbox->is_expiring = false;
    pthread_mutex_unlock(&sandbox->fleet->lock);
    sandbox_release(&sandbox);
    return NULL;
}

void fleet_expire(struct fleet *fleet)
{
    int64_t now = fleet_now();
    struct error why;
    HOLD(&fleet->lock);
    for (struct sandbox *member = fleet->members; member; member = member->next) {
        if (!member->vm || member->is_expiring)
            continue;
        if (now < member->record.ends_ms && vm_is_alive(member->vm, &why))
            continue;

        struct sandbox *reference = sandbox_hold(member);
        member->is_expiring = thread_start(run_expiry, reference);
        if (!member->is_expiring)
            sandbox_release(&reference);
    }
}

struct closing {
    struct sandbox **members;
    size_t count, taken;
    bool has_lost_one;
};

static void *pause_some(void *argument)
{
    struct closing *closing = argument;
    for (size_t i;
         (i = __atomic_fetch_add(&closing->taken, 1, __ATOMIC_RELAXED)) < closing->count;) {
        struct sandbox *sandbox = closing->members[i];
        HOLD(&sandbox->change);
        struct failure failure;
        if (!sandbox->vm || put_away(sandbox, &failure))
            continue;

        say("cannot pause the sandbox " SHOWN_ID ": %s", sandbox->record.id.text,
            failure.error.text);
        __atomic_store_n(&closing->has_lost_one, true, __ATOMIC_RELAXED);
        stop(sandbox, "the server is stopping");
    }
    return NULL;
}

bool fleet_close(struct fleet *fleet)
{
    struct closing closing = {0};
    pthread_mutex_lock(&fleet->lock);
    fleet->is_closing = true;
    closing.members = xcalloc(fleet->count + 1, sizeof(struct sandbox *));
    for (struct sandbox *member = fleet->members; member; member = member->next)
        closing.members[closing.count++] = sandbox_hold(member);
    pthread_mutex_unlock(&fleet->lock);

    pthread_t helpers[CLOSING_THREADS];
    size_t count = 0;
    while (count < CLOSING_THREADS && !pthread_create(&helpers[count], NULL, pause_some, &closing))
        count++;
    pause_some(&closing);
    for (size_t i = 0; i < count; i++)
        pthread_join(helpers[i], NULL);

    for (size_t i = 0; i < closing.count; i++)
        sandbox_release(&closing.members[i]);
    free(closing.members);
    return !closing.has_lost_one;
}

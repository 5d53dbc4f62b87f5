#include "clients/serve/sandbox/fleet.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "policy/quantity.h"

#define MEMBERS_MAX 20000

int64_t fleet_now(void)
{
    return (int64_t)(clock_ns(CLOCK_REALTIME) / NS_PER_MS);
}

struct sandbox *sandbox_hold(struct sandbox *sandbox)
{
    __atomic_add_fetch(&sandbox->references, 1, __ATOMIC_RELAXED);
    return sandbox;
}

void sandbox_release(struct sandbox **reference)
{
    struct sandbox *sandbox = *reference;
    *reference = NULL;
    if (!sandbox || __atomic_sub_fetch(&sandbox->references, 1, __ATOMIC_ACQ_REL) > 0)
        return;

    record_free(&sandbox->record);
    json_decref(sandbox->metrics);
    free(sandbox);
}

struct record sandbox_record(struct sandbox *sandbox)
{
    HOLD(&sandbox->fleet->lock);
    return record_copy(&sandbox->record);
}

struct vm *sandbox_vm(struct sandbox *sandbox)
{
    HOLD(&sandbox->fleet->lock);
    return sandbox->vm ? vm_hold(sandbox->vm) : NULL;
}

static struct sandbox *insert(struct fleet *fleet, struct record *record)
{
    struct sandbox *sandbox = xcalloc(1, sizeof *sandbox);
    sandbox->record = *record;
    *record = (struct record){0};
    sandbox->metrics = json_array();
    sandbox->fleet = fleet;
    pthread_mutex_init(&sandbox->change, NULL);
    sandbox->references = 1;

    sandbox->next = fleet->members;
    fleet->members = sandbox;
    fleet->count++;
    return sandbox;
}

static void take_stored(void *fleet, struct record *record)
{
    insert(fleet, record);
}

static void need_file(json_t *needed, char *path)
{
    json_object_set_new(needed, strrchr(path, '/') + 1, json_true());
    free(path);
}

bool fleet_open(struct fleet *fleet, struct error *error)
{
    pthread_mutex_init(&fleet->lock, NULL);
    if (!store_load(fleet->store, take_stored, fleet, error))
        return false;

    json_auto_t *needed = json_object();
    for (size_t i = 0; i < fleet->templates->count; i++)
        need_file(needed, store_image_path(fleet->store, &fleet->templates->items[i].image));
    for (const struct sandbox *member = fleet->members; member; member = member->next) {
        need_file(needed, store_image_path(fleet->store, &member->record.image));
        need_file(needed, store_checkpoint_path(fleet->store, &member->record.checkpoint));
    }
    store_sweep(fleet->store, needed);
    return true;
}

struct sandbox *fleet_search(struct fleet *fleet,
                             bool (*test)(const struct record *record, const void *context),
                             const void *context)
{
    HOLD(&fleet->lock);
    struct sandbox *newest = NULL;
    for (struct sandbox *member = fleet->members; member; member = member->next) {
        bool is_newer = !newest || member->record.started_ms > newest->record.started_ms;
        if (is_newer && test(&member->record, context))
            newest = member;
    }
    return newest ? sandbox_hold(newest) : NULL;
}

/* A sandbox's id is also the password of its public ports. */
static bool is_sandbox(const struct record *record, const void *id)
{
    return !record->is_snapshot && secret_matches(record->id.text, id);
}

static bool is_snapshot(const struct record *record, const void *name)
{
    if (!record->is_snapshot || *(const char *)name == '\0')
        return false;
    return strcmp(record->id.text, name) == 0 || strcmp(record->name, name) == 0;
}

struct sandbox *fleet_find(struct fleet *fleet, const char *id)
{
    return fleet_search(fleet, is_sandbox, id);
}

struct sandbox *fleet_find_snapshot(struct fleet *fleet, const char *id_or_name)
{
    return fleet_search(fleet, is_snapshot, id_or_name);
}

void fleet_visit(struct fleet *fleet, void (*visit)(const struct sandbox *sandbox, void *context),
                 void *context)
{
    HOLD(&fleet->lock);
    for (const struct sandbox *member = fleet->members; member; member = member->next)
        visit(member, context);
}

static uint64_t host_memory_available(void)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    const char *label = "MemAvailable:";
    const char *line = read_path("/proc/meminfo", &text, MIB) ? strstr(text.data, label) : NULL;
    return line ? strtoull(line + strlen(label), NULL, 10) * KIB : 0;
}

bool fleet_reserve(struct fleet *fleet, uint64_t memory, struct failure *failure)
{
    if (host_memory_available() < memory)
        return refuse(failure, FAILURE_FULL, "the host has less memory free than the sandbox's %s",
                      quantity_format(&in_bytes, memory).text);

    HOLD(&fleet->lock);
    if (fleet->is_closing)
        return refuse(failure, FAILURE_CLOSING, "the server is stopping");
    if (fleet->running >= fleet->running_max)
        return refuse(failure, FAILURE_FULL,
                      "%lu sandboxes run, which is all that "
                      "--max-sandboxes allows",
                      fleet->running);
    if (fleet->memory_max && fleet->memory + memory > fleet->memory_max)
        return refuse(failure, FAILURE_FULL, "the sandboxes' memory would pass --max-memory, %s",
                      quantity_format(&in_bytes, fleet->memory_max).text);

    fleet->running++;
    fleet->memory += memory;
    return true;
}

void fleet_unreserve(struct fleet *fleet, uint64_t memory)
{
    HOLD(&fleet->lock);
    fleet->running--;
    fleet->memory -= memory;
}

struct sandbox *fleet_add(struct fleet *fleet, struct record *record, struct vm *vm,
                          uint64_t memory, struct failure *failure)
{
    HOLD(&fleet->lock);
    if (fleet->is_closing)
        return refuse_null(failure, FAILURE_CLOSING, "the server is stopping");
    if (fleet->count >= MEMBERS_MAX)
        return refuse_null(failure, FAILURE_FULL,
                           "the server keeps at most %d sandboxes and snapshots", MEMBERS_MAX);

    struct sandbox *sandbox = insert(fleet, record);
    sandbox->vm = vm;
    sandbox->memory = memory;
    return sandbox_hold(sandbox);
}

void fleet_remove(struct sandbox *sandbox)
{
    struct fleet *fleet = sandbox->fleet;
    HOLD(&fleet->lock);
    struct sandbox **place = &fleet->members;
    while (*place != sandbox)
        place = &(*place)->next;

    *place = sandbox->next;
    fleet->count--;
    sandbox->is_gone = true;
    sandbox_release(&sandbox);
}

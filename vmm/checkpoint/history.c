#include "vmm/checkpoint/history.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "vmm/disk.h"

/*
 * RAM or a disk. Its content is `latest`, but for the pages in `written`. A page that a map lacks
 * is as it was at the origin: for RAM that is zeros or the file that was resumed, and for a disk
 * each page goes into `origin` before its first write.
 */
struct track {
    struct history *history;
    int fd; /* -1 for RAM */
    uint64_t size;
    struct page_set *written;
    page_map latest, origin;
};

struct kept_step {
    uint64_t number;
    struct snapshot *snapshot;
    page_map *maps;
};

static const uint8_t zeros[RAM_PAGE];

static size_t bytes_in(const struct track *track, uint64_t page)
{
    return MIN(RAM_PAGE, track->size - page * RAM_PAGE);
}

static uint8_t *ram_page(const struct track *track, uint64_t page)
{
    return track->history->machine->bus.ram.host + page * RAM_PAGE;
}

static const uint8_t *content_in(const struct track *track, page_map map, uint64_t page)
{
    const struct machine *machine = track->history->machine;
    const struct pool *pool = &track->history->pool;
    const uint8_t *bytes = map_get(pool, map, page);
    if (bytes || track->fd >= 0)
        return bytes ?: map_get(pool, track->origin, page);
    return page * RAM_PAGE < machine->origin_size ? machine->origin + page * RAM_PAGE : zeros;
}

/* With no step to go back to, the disks' present content is their origin. */
static void forget_disks(struct history *history)
{
    for (size_t i = 1; i < history->track_count; i++) {
        struct track *track = &history->tracks[i];
        map_free(&history->pool, &track->latest);
        map_free(&history->pool, &track->origin);
        page_set_clear(track->written);
    }
}

static void drop_stalest(struct history *history)
{
    size_t index = history->step_count > 2 ? 1 : 0;
    struct kept_step *step = &history->steps[index];
    for (size_t i = 0; i < history->track_count; i++)
        map_free(&history->pool, &step->maps[i]);
    free(step->maps);
    free(step->snapshot);
    memmove(step, step + 1, (--history->step_count - index) * sizeof *step);
    if (history->step_count == 0)
        forget_disks(history);
}

/* Returns false if that took every step. */
static bool make_room(struct history *history)
{
    while (!pool_has_room(&history->pool) && history->step_count > 0)
        drop_stalest(history);
    assert(pool_has_room(&history->pool));
    return history->step_count > 0;
}

static bool put_disk_page(struct track *track, page_map *map, uint64_t page, struct error *error)
{
    uint8_t bytes[RAM_PAGE] = {0};
    if (!disk_read(track->fd, bytes, bytes_in(track, page), page * RAM_PAGE, error))
        return false;
    map_put(&track->history->pool, map, page, bytes);
    track->history->changed_pages++;
    return true;
}

static bool before_disk_write(void *context, uint64_t offset, size_t size, struct error *error)
{
    struct track *track = context;
    struct history *history = track->history;
    for (uint64_t page = offset / RAM_PAGE; page * RAM_PAGE < offset + size && make_room(history);
         page++) {
        page_set_add(track->written, page);
        if (!map_get(&history->pool, track->origin, page) &&
            !put_disk_page(track, &track->origin, page, error))
            return false;
    }
    return true;
}

bool history_begin(struct history *history, struct machine *machine, struct error *error)
{
    const struct bus *bus = &machine->bus;
    *history = (struct history){
        .machine = machine,
        .tracks = xcalloc(bus->device_count, sizeof *history->tracks),
        .track_count = 1,
        .steps = xcalloc(HISTORY_STEPS_MAX, sizeof *history->steps),
    };
    history->tracks[0] = (struct track){history, -1, bus->ram.size, bus->ram.written, 0, 0};
    for (size_t i = 0; i < bus->device_count; i++) {
        const struct virtio *device = bus->devices[i];
        struct disk_file *disk = disk_writable_file(device);
        if (!disk)
            continue;
        if (device->size > MAP_PAGES_MAX * RAM_PAGE)
            return fail(error, "%s: steps take writable disks of up to 4 TiB", device->path);
        struct track *track = &history->tracks[history->track_count++];
        *track = (struct track){history, disk->fd, device->size, xcalloc(1, sizeof *track->written),
                                0,       0};
        page_set_init(track->written, device->size / RAM_PAGE + 1);
        disk->before_write = before_disk_write;
        disk->context = track;
    }
    return pool_init(&history->pool, (uint32_t)(2 * bus->ram.size / RAM_PAGE), error);
}

/* KVM reports many pages that were only read, so each is compared first. */
static void catch_up_ram(struct track *track)
{
    for (size_t i = 0; i < track->written->count; i++) {
        uint64_t page = track->written->pages[i];
        if (memcmp(ram_page(track, page), content_in(track, track->latest, page), RAM_PAGE) == 0)
            continue;
        make_room(track->history);
        track->history->changed_pages++;
        map_put(&track->history->pool, &track->latest, page, ram_page(track, page));
    }
    page_set_clear(track->written);
}

static bool catch_up_disk(struct track *track, struct error *error)
{
    for (size_t i = 0; i < track->written->count && make_room(track->history); i++)
        if (!put_disk_page(track, &track->latest, track->written->pages[i], error))
            return false;
    page_set_clear(track->written);
    return true;
}

bool history_keep(struct history *history, uint64_t number, struct error *error)
{
    struct machine *machine = history->machine;
    struct snapshot *snapshot = snapshot_take(machine, error);
    bool whole = snapshot && vm_collect_writes(&machine->vm, &machine->bus.ram, error);
    catch_up_ram(&history->tracks[0]);
    for (size_t i = 1; whole && i < history->track_count; i++)
        whole = catch_up_disk(&history->tracks[i], error);
    if (!whole) {
        free(snapshot);
        return false;
    }
    if (history->step_count == HISTORY_STEPS_MAX)
        drop_stalest(history);
    page_map *maps = xcalloc(history->track_count, sizeof *maps);
    for (size_t i = 0; i < history->track_count; i++)
        maps[i] = pool_retain(&history->pool, history->tracks[i].latest);
    history->steps[history->step_count++] = (struct kept_step){number, snapshot, maps};
    return true;
}

struct kept_step *history_find(const struct history *history, uint64_t number)
{
    for (size_t i = 0; i < history->step_count; i++)
        if (history->steps[i].number == number)
            return &history->steps[i];
    return NULL;
}

static struct kept_step *mark_used(struct history *history, struct kept_step *step)
{
    struct kept_step used = *step, *last = &history->steps[history->step_count - 1];
    if (step == history->steps)
        return step;
    memmove(step, step + 1, (size_t)(last - step) * sizeof *step);
    *last = used;
    return last;
}

static bool roll_back(struct track *track, page_map target, struct error *error)
{
    struct pool *pool = &track->history->pool;
    map_compare(pool, track->latest, target, track->written);
    for (size_t i = 0; i < track->written->count; i++) {
        uint64_t page = track->written->pages[i];
        const uint8_t *bytes = content_in(track, target, page);
        /* A page that is right already is left alone, since it may be shared with other tasks. */
        if (track->fd < 0 && memcmp(ram_page(track, page), bytes, RAM_PAGE) == 0)
            continue;
        track->history->changed_pages++;
        if (track->fd < 0)
            memcpy(ram_page(track, page), bytes, RAM_PAGE);
        else if (!disk_write(track->fd, bytes, bytes_in(track, page), page * RAM_PAGE, error))
            return false;
    }
    page_set_clear(track->written);
    map_free(pool, &track->latest);
    track->latest = pool_retain(pool, target);
    return true;
}

bool history_roll_back(struct history *history, struct kept_step *step, struct error *error)
{
    struct machine *machine = history->machine;
    step = mark_used(history, step);
    machine_quiesce(machine);
    machine->bus.outcome.kind = OUTCOME_RUNNING;
    if (!vm_collect_writes(&machine->vm, &machine->bus.ram, error))
        return false;
    for (size_t i = 0; i < history->track_count; i++)
        if (!roll_back(&history->tracks[i], step->maps[i], error))
            return false;
    return vm_forget_mappings(&machine->vm, &machine->bus.ram, error) &&
           snapshot_restore(machine, step->snapshot, error);
}

/*
 * How steps are kept. RAM and each writable disk is a track, and a step holds one map for each
 * track, from page numbers to their content at that step.
 *
 * Between steps a track only notes which pages have been written. To keep a step, those pages are
 * copied into the track's `latest` map, which the step then shares. To roll back, the pages that
 * were written, and those in which `latest` and the step's map differ, are copied back.
 *
 * The guest chooses which pages change and what they hold, and so how fast the pool fills. It
 * cannot make the pool take more memory: old steps are dropped instead, or in a lasting history new
 * ones are refused.
 *
 * The scratch disk may be far larger than memory, and a step must still hold it. So once that disk
 * is in use the pool overflows into a file, which grows to twice what the disk holds.
 *
 * A write to a disk cannot be refused, and it may need room for the page's old content. So before
 * its first step a lasting history reserves room for all that its disks then hold.
 */
#include "vmm/checkpoint/history.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "vmm/disk.h"
#include "vmm/run.h"

#define RAM_TRACK        0
#define FIRST_DISK_TRACK 1

/*
 * RAM or a disk. Its content is `latest`, but for the pages in `written`. A page that a map lacks
 * is as it was at the origin: for RAM that is zeros or the file that was resumed, and for a disk
 * each page goes into `origin` before its first write.
 */
struct track {
    struct history *history;
    const struct disk_file *disk; /* NULL for RAM */
    uint64_t size;
    struct page_set *written;
    page_map latest, origin;
};

struct kept_step {
    uint64_t number;
    struct snapshot *snapshot;
    page_map *maps; /* one for each track */
};

static uint8_t *ram_page(const struct history *history, uint64_t page)
{
    return history->machine->bus.ram.host + page * RAM_PAGE;
}

/* What a page of RAM holds in the state that `map` stands for. */
static const uint8_t *ram_content(const struct history *history, page_map map, uint64_t page)
{
    static const uint8_t zeros[RAM_PAGE];
    const uint8_t *bytes = map_get(&history->pool, map, page);
    if (bytes)
        return bytes;

    const struct machine *machine = history->machine;
    if (page * RAM_PAGE < machine->origin_size)
        return machine->origin + page * RAM_PAGE;
    return zeros;
}

/* The same for a page of a disk, which must have been written at some time. */
static const uint8_t *disk_content(const struct track *track, page_map map, uint64_t page)
{
    const struct pool *pool = &track->history->pool;
    const uint8_t *bytes = map_get(pool, map, page);
    if (bytes)
        return bytes;
    return map_get(pool, track->origin, page);
}

/* A disk's last page may be short. */
static size_t disk_page_size(const struct track *track, uint64_t page)
{
    return MIN(RAM_PAGE, track->size - page * RAM_PAGE);
}

/* With no step to go back to, the disks' present content is their origin. */
static void forget_disks(struct history *history)
{
    for (size_t i = FIRST_DISK_TRACK; i < history->track_count; i++) {
        struct track *track = &history->tracks[i];
        map_free(&history->pool, &track->latest);
        map_free(&history->pool, &track->origin);
        page_set_clear(track->written);
    }
    history->reserved = 0;
}

static void drop_step(struct history *history, size_t index)
{
    struct kept_step *step = &history->steps[index];
    for (size_t i = 0; i < history->track_count; i++)
        map_free(&history->pool, &step->maps[i]);
    free(step->maps);
    free(step->snapshot);

    history->step_count--;
    memmove(step, step + 1, (history->step_count - index) * sizeof *step);
    if (history->step_count == 0)
        forget_disks(history);
}

static bool is_protected(const struct history *history, size_t index)
{
    return history->protects_a_step && history->steps[index].number == history->protected_step;
}

/* They go in this order: the stalest of those in the middle, the first, the newest. */
static size_t choose_step_to_drop(const struct history *history)
{
    size_t newest = history->step_count - 1;
    for (size_t index = 1; index < newest; index++)
        if (!is_protected(history, index))
            return index;
    return is_protected(history, 0) ? newest : 0;
}

static void drop_stalest(struct history *history)
{
    drop_step(history, choose_step_to_drop(history));
}

void history_protect(struct history *history, uint64_t number)
{
    history->protects_a_step = true;
    history->protected_step = number;
}

/*
 * Makes room for one map_put, which may take every step. A lasting history gives up none, and is
 * false if it has no room outside its reserve.
 */
static bool make_room(struct history *history)
{
    const struct pool *pool = &history->pool;
    if (history->lasting)
        return pool->used + history->reserved + MAP_PUT_ROOM <= pool->capacity;

    while (!pool_has_room(pool) && history->step_count > 0)
        drop_stalest(history);
    assert(pool_has_room(pool));
    return true;
}

/* Copies a page, as the disk holds it now, into one of the track's maps. */
static bool keep_disk_page(struct track *track, page_map *map, uint64_t page, struct error *error)
{
    uint8_t bytes[RAM_PAGE] = {0};
    if (!disk_read(track->disk->fd, bytes, disk_page_size(track, page), page * RAM_PAGE, error))
        return false;

    map_put(&track->history->pool, map, page, bytes);
    track->history->changed_pages++;
    return true;
}

/* This is what the reserve is for. It runs out only if a disk held more than its file showed. */
static bool keep_origin_page(struct track *track, uint64_t page, struct error *error)
{
    struct history *history = track->history;
    if (!pool_has_room(&history->pool))
        return fail(error, "the checkpoints have no memory left for what a disk held before them");

    uint32_t used_before = history->pool.used;
    if (!keep_disk_page(track, &track->origin, page, error))
        return false;
    history->reserved -= MIN(history->pool.used - used_before, history->reserved);
    return true;
}

/* Room for a disk of that size to be replaced once, and for the nodes of the three maps involved.
 */
static uint32_t overflow_pages(uint64_t content_size, uint64_t disk_size)
{
    uint64_t nodes = map_nodes_most(disk_size / RAM_PAGE + 1) + MAP_PUT_ROOM;
    return (uint32_t)(2 * (content_size / RAM_PAGE) + 3 * nodes);
}

/* If the host has no room for the overflow, the steps make do with memory. */
static void grow_with_scratch(struct history *history)
{
    const struct scratch *scratch = &history->machine->scratch;
    if (!scratch->device || scratch->overflow_fd < 0)
        return;

    uint64_t disk_size = scratch->device->size;

    /* The disk had no file when the reserve was made, and so no share in it. */
    if (!history->overflows && history->lasting && history->step_count > 0)
        history->reserved += map_nodes_most(disk_size / RAM_PAGE + 1) + 1;
    history->overflows = true;

    uint64_t content_size = (uint64_t)file_status(disk_writable_file(scratch->device)->fd).st_size;
    pool_grow(&history->pool, scratch->overflow_fd, overflow_pages(content_size, disk_size));
}

static bool before_disk_write(void *context, uint64_t offset, size_t size, struct error *error)
{
    struct track *track = context;
    struct history *history = track->history;
    if (!history->overflows)
        grow_with_scratch(history);

    for (uint64_t page = offset / RAM_PAGE; page * RAM_PAGE < offset + size; page++) {
        if (!history->lasting)
            make_room(history);
        if (history->step_count == 0)
            return true; /* no step is left that would need the old content */

        page_set_add(track->written, page);
        if (map_get(&history->pool, track->origin, page))
            continue;
        if (!keep_origin_page(track, page, error))
            return false;
    }
    return true;
}

static void add_disk_track(struct history *history, struct disk_file *disk, uint64_t size)
{
    struct page_set *written = xcalloc(1, sizeof *written);
    page_set_init(written, size / RAM_PAGE + 1);

    struct track *track = &history->tracks[history->track_count++];
    *track = (struct track){.history = history, .disk = disk, .size = size, .written = written};
    disk->before_write = before_disk_write;
    disk->context = track;
}

bool history_begin(struct history *history, struct machine *machine, bool lasting,
                   struct error *error)
{
    const struct bus *bus = &machine->bus;
    *history = (struct history){
        .machine = machine,
        .lasting = lasting,
        .tracks = xcalloc(FIRST_DISK_TRACK + bus->device_count, sizeof *history->tracks),
        .track_count = FIRST_DISK_TRACK,
        .steps = xcalloc(HISTORY_STEPS_MAX, sizeof *history->steps),
    };
    history->tracks[RAM_TRACK] = (struct track){.history = history, .written = bus->ram.written};

    for (size_t i = 0; i < bus->device_count; i++) {
        const struct virtio *device = bus->devices[i];
        struct disk_file *disk = disk_writable_file(device);
        if (!disk)
            continue;
        if (device->size > MAP_PAGES_MAX * RAM_PAGE)
            return fail(error, "%s: steps take writable disks of up to 4 TiB", device->path);
        add_disk_track(history, disk, device->size);
    }

    uint64_t ram_pages = bus->ram.size / RAM_PAGE;
    uint64_t scratch_size = machine->scratch.device ? machine->scratch.device->size : 0;
    return pool_init(&history->pool, (uint32_t)(2 * ram_pages),
                     overflow_pages(scratch_size, scratch_size), error);
}

/*
 * Either of these may stop half way. The track is still right then, since the pages that it has
 * copied stay in `written` too.
 */

static enum keeping catch_up_ram(struct history *history)
{
    struct track *track = &history->tracks[RAM_TRACK];
    for (size_t i = 0; i < track->written->count; i++) {
        uint64_t page = track->written->pages[i];
        const uint8_t *now = ram_page(history, page);

        /* KVM reports many pages that were only read. */
        if (memcmp(now, ram_content(history, track->latest, page), RAM_PAGE) == 0)
            continue;

        if (!make_room(history))
            return KEEPING_REFUSED;
        map_put(&history->pool, &track->latest, page, now);
        history->changed_pages++;
    }
    page_set_clear(track->written);
    return KEEPING_DONE;
}

static enum keeping catch_up_disk(struct track *track, struct error *error)
{
    struct history *history = track->history;
    for (size_t i = 0; i < track->written->count; i++) {
        if (!make_room(history))
            return KEEPING_REFUSED;
        if (history->step_count == 0)
            break; /* what the disk holds now has become its origin */

        if (!keep_disk_page(track, &track->latest, track->written->pages[i], error))
            return KEEPING_FAILED;
    }
    page_set_clear(track->written);
    return KEEPING_DONE;
}

/* Brings every track's `latest` up to the present. */
static enum keeping catch_up(struct history *history, struct error *error)
{
    struct machine *machine = history->machine;
    if (!vm_collect_writes(&machine->vm, &machine->bus.ram, error))
        return KEEPING_FAILED;

    enum keeping result = catch_up_ram(history);
    for (size_t i = FIRST_DISK_TRACK; i < history->track_count && result == KEEPING_DONE; i++)
        result = catch_up_disk(&history->tracks[i], error);
    return result;
}

/* The most that a disk's `origin` can come to take. A file's holes are all the same page. */
static uint64_t origin_pages_most(const struct track *track)
{
    if (track->disk->fd < 0)
        return 0;

    struct stat file = file_status(track->disk->fd);
    uint64_t bytes = track->size;
    if (S_ISREG(file.st_mode))
        bytes = MIN(bytes, (uint64_t)file.st_blocks * S_BLKSIZE);

    uint64_t content = bytes / RAM_PAGE + 2; /* a short last page, and the page of zeros */
    return content + map_nodes_most(track->size / RAM_PAGE + 1);
}

static void reserve_for_disks(struct history *history)
{
    history->reserved = 0;
    for (size_t i = FIRST_DISK_TRACK; i < history->track_count; i++)
        history->reserved += origin_pages_most(&history->tracks[i]);
}

static void explain_lack_of_room(const struct history *history, struct error *error)
{
    error_set(error, false,
              "there is no memory for another checkpoint. Together with what writable disks and "
              "spilled files hold, they may take twice limits.memory, %llu MiB. %s",
              (uint64_t)history->pool.in_memory * RAM_PAGE / MIB,
              history->step_count > 0 ? "Release one, or raise that limit" : "Raise that limit");
}

enum keeping history_keep(struct history *history, uint64_t number, struct error *error)
{
    if (history->lasting && history->step_count == HISTORY_STEPS_MAX) {
        error_set(error, false, "%d checkpoints are kept, which is the most. Release one",
                  HISTORY_STEPS_MAX);
        return KEEPING_REFUSED;
    }

    grow_with_scratch(history);
    if (history->lasting && history->step_count == 0)
        reserve_for_disks(history);

    /* The snapshot comes first, since finishing the guest's last instruction may write a page. */
    struct snapshot *snapshot = snapshot_take(history->machine, error);
    if (!snapshot)
        return KEEPING_FAILED;

    enum keeping result = catch_up(history, error);
    if (result == KEEPING_DONE && history->lasting && !make_room(history))
        result = KEEPING_REFUSED; /* even if no page has changed, the reserve must fit */
    if (result == KEEPING_REFUSED)
        explain_lack_of_room(history, error);
    if (result != KEEPING_DONE) {
        free(snapshot);
        return result;
    }

    if (history->step_count == HISTORY_STEPS_MAX)
        drop_stalest(history);

    page_map *maps = xcalloc(history->track_count, sizeof *maps);
    for (size_t i = 0; i < history->track_count; i++)
        maps[i] = pool_retain(&history->pool, history->tracks[i].latest);
    history->steps[history->step_count++] = (struct kept_step){number, snapshot, maps};

    /*
     * A live task's first checkpoint is often its only one, so the log waits for a second. Not so
     * in a resumed task, which would then have to read its whole file.
     */
    struct machine *machine = history->machine;
    bool may_stay_alone = history->lasting && history->step_count == 1 && machine->origin_size == 0;
    if (may_stay_alone && !vm_set_log(&machine->vm, &machine->bus.ram, false, error))
        return KEEPING_FAILED;
    return KEEPING_DONE;
}

void history_release(struct history *history, struct kept_step *step)
{
    drop_step(history, (size_t)(step - history->steps));
}

struct kept_step *history_find(const struct history *history, uint64_t number)
{
    for (size_t i = 0; i < history->step_count; i++)
        if (history->steps[i].number == number)
            return &history->steps[i];
    return NULL;
}

/* Moves a step to the end of the list, unless it is the first. Returns its new place. */
static struct kept_step *mark_used(struct history *history, struct kept_step *step)
{
    if (step == &history->steps[0])
        return step;

    struct kept_step used = *step;
    struct kept_step *last = &history->steps[history->step_count - 1];
    memmove(step, step + 1, (size_t)(last - step) * sizeof *step);
    *last = used;
    return last;
}

static void restore_ram_pages(struct history *history, const struct page_set *pages,
                              page_map target)
{
    for (size_t i = 0; i < pages->count; i++) {
        uint8_t *now = ram_page(history, pages->pages[i]);
        const uint8_t *then = ram_content(history, target, pages->pages[i]);

        /* A page that is right already is left alone, since it may be shared with other tasks. */
        if (memcmp(now, then, RAM_PAGE) == 0)
            continue;

        memcpy(now, then, RAM_PAGE);
        history->changed_pages++;
    }
}

static bool restore_disk_pages(struct track *track, const struct page_set *pages, page_map target,
                               struct error *error)
{
    for (size_t i = 0; i < pages->count; i++) {
        uint64_t page = pages->pages[i];
        const uint8_t *then = disk_content(track, target, page);
        if (!disk_write(track->disk->fd, then, disk_page_size(track, page), page * RAM_PAGE, error))
            return false;
        track->history->changed_pages++;
    }
    return true;
}

static bool roll_back_track(struct history *history, size_t index, page_map target,
                            struct error *error)
{
    /* The pages to restore are those written since `latest`, and those in which it differs. */
    struct track *track = &history->tracks[index];
    map_compare(&history->pool, track->latest, target, track->written);

    if (index == RAM_TRACK)
        restore_ram_pages(history, track->written, target);
    else if (!restore_disk_pages(track, track->written, target, error))
        return false;

    page_set_clear(track->written);
    map_free(&history->pool, &track->latest);
    track->latest = pool_retain(&history->pool, target);
    return true;
}

bool history_roll_back(struct history *history, struct kept_step *step, struct error *error)
{
    struct machine *machine = history->machine;
    step = mark_used(history, step);

    /* Whatever ending the guest has come to is undone with the rest. */
    machine_quiesce(machine);
    machine->bus.outcome.kind = OUTCOME_RUNNING;

    if (!vm_collect_writes(&machine->vm, &machine->bus.ram, error))
        return false;
    for (size_t i = 0; i < history->track_count; i++)
        if (!roll_back_track(history, i, step->maps[i], error))
            return false;

    if (!vm_forget_mappings(&machine->vm, &machine->bus.ram, error))
        return false;
    return snapshot_restore(machine, step->snapshot, error);
}

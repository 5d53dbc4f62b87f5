/*
 * The kept steps of a guest with two pages of RAM and a disk of up to two. A map is modelled as the
 * set of pages that it has. history_is_sound holds at the start, and each operation keeps it.
 *
 * One thing is assumed of the pool's size: with no step kept, it has room for a page.
 *
 * Bound: HISTORY_STEPS_MAX = 3
 * Unwind: 4 history_begin.0:7
 */
#include "tests/proofs/models/monitor.h"

#include "vmm/checkpoint/history.c"

#define PAGES     2
#define ALL_PAGES 3

static struct history history;
static struct track tracks[FIRST_DISK_TRACK + BUS_DEVICES_MAX];
static struct kept_step steps[HISTORY_STEPS_MAX];
static struct page_set disk_written;
static uint32_t ram_pages[PAGES], disk_pages[PAGES];
static page_map step_maps[HISTORY_STEPS_MAX + 1][2];
static uint8_t some_page[RAM_PAGE];

static page_map set_of(const struct page_set *set)
{
    return (set->count > 0 ? 1U << set->pages[0] : 0) | (set->count > 1 ? 1U << set->pages[1] : 0);
}

void page_set_init(struct page_set *set, uint64_t limit)
{
    set->pages = disk_pages;
}

void page_set_add(struct page_set *set, uint64_t page)
{
    REQUIRE(page < PAGES);
    if (!(set_of(set) & 1U << page))
        set->pages[set->count++] = (uint32_t)page;
}

void page_set_clear(struct page_set *set)
{
    set->count = 0;
}

static void add_any_of(struct page_set *set, page_map pages)
{
    for (uint64_t page = 0; page < PAGES; page++)
        if (pages & 1U << page && any_bool())
            page_set_add(set, page);
}

static void use_any_of_pool(struct pool *pool, uint32_t least, uint32_t most)
{
    pool->used = (uint32_t)any_between(least, most);
    ASSUME(history.step_count > 0 || history.lasting || pool_has_room(pool));
}

bool pool_init(struct pool *pool, uint32_t capacity, uint32_t most_in_file, struct error *set)
{
    pool->capacity = (uint32_t)any_between(MAP_PUT_ROOM, 255);
    return true;
}

void pool_grow(struct pool *pool, int fd, uint32_t pages)
{
}

uint64_t map_nodes_most(uint64_t pages)
{
    return ANY(uint8_t);
}

const uint8_t *map_get(const struct pool *pool, page_map map, uint64_t page)
{
    return map & 1U << page ? some_page : NULL;
}

void map_put(struct pool *pool, page_map *map, uint64_t page, const void *bytes)
{
    CLAIM(pool_has_room(pool), "a page is put only where there is room");
    REQUIRE(page < PAGES && is_readable(bytes, RAM_PAGE));
    uint32_t least = *map & 1U << page ? 0 : pool->used;
    *map |= 1U << page;
    use_any_of_pool(pool, least, pool->used + MAP_PUT_ROOM);
}

uint32_t pool_retain(struct pool *pool, uint32_t id)
{
    return id;
}

void map_free(struct pool *pool, page_map *map)
{
    *map = 0;
    use_any_of_pool(pool, 0, pool->used);
}

void map_compare(const struct pool *pool, page_map a, page_map b, struct page_set *different)
{
    add_any_of(different, a | b);
}

bool vm_collect_writes(struct vm *vm, const struct ram *ram, struct error *set)
{
    add_any_of(ram->written, ALL_PAGES);
    return any_bool();
}

bool vm_set_log(struct vm *vm, const struct ram *ram, bool is_on, struct error *set)
{
    return any_bool();
}

bool vm_forget_mappings(const struct vm *vm, const struct ram *ram, struct error *set)
{
    return any_bool();
}

struct snapshot *snapshot_take(struct machine *of, struct error *set)
{
    return any_bool() ? (struct snapshot *)some_page : NULL;
}

bool snapshot_restore(struct machine *into, struct snapshot *snapshot, struct error *set)
{
    REQUIRE(snapshot);
    return any_bool();
}

struct disk_file *disk_writable_file(const struct virtio *device)
{
    return device == &scratch_device ? &scratch_file : NULL;
}

bool disk_read(int fd, void *bytes, size_t size, uint64_t offset, struct error *set)
{
    REQUIRE(is_writable(bytes, size));
    return any_bool();
}

bool disk_write(int fd, const void *bytes, size_t size, uint64_t offset, struct error *set)
{
    CLAIM(is_readable(bytes, size), "each page to be restored has been kept");
    CLAIM(offset + size <= scratch_device.size, "a rollback writes only within the disk");
    return any_bool();
}

void *xcalloc(size_t count, size_t size)
{
    if (count == 1)
        return &disk_written;
    if (size == sizeof(page_map))
        return step_maps[HISTORY_STEPS_MAX];
    return size == sizeof(struct track) ? (void *)tracks : steps;
}

void free(void *memory)
{
}

int memcmp(const void *a, const void *b, size_t size)
{
    REQUIRE(is_readable(a, size) && is_readable(b, size));
    return ANY(int);
}

void *memcpy(void *to, const void *from, size_t size)
{
    REQUIRE(is_writable(to, size) && is_readable(from, size));
    return to;
}

/* It is used only to close a gap in the list of steps. */
void *memmove(void *to, const void *from, size_t size)
{
    REQUIRE(from == (struct kept_step *)to + 1 && is_readable(from, size));
    size_t start = __CPROVER_POINTER_OFFSET(to);
    for (size_t i = 0; i + 1 < HISTORY_STEPS_MAX; i++)
        if (i * sizeof *steps >= start && i * sizeof *steps < start + size)
            steps[i] = steps[i + 1];
    return to;
}

/* Every page of the disk that a rollback may have to restore has its first content kept. */
static bool history_is_sound(void)
{
    const struct track *disk = &tracks[FIRST_DISK_TRACK];
    page_map needed = set_of(disk->written) | disk->latest;
    page_map of_ram = tracks[RAM_TRACK].latest;
    for (size_t i = 0; i < HISTORY_STEPS_MAX && i < history.step_count; i++) {
        needed |= steps[i].maps[FIRST_DISK_TRACK];
        of_ram |= steps[i].maps[RAM_TRACK];
    }

    page_map on_disk = disk->size > RAM_PAGE ? ALL_PAGES : disk->size > 0;
    return history.step_count <= HISTORY_STEPS_MAX && history.pool.used <= history.pool.capacity &&
           !(needed & ~disk->origin) && !(disk->origin & ~on_disk) && of_ram <= ALL_PAGES;
}

static void begin(void)
{
    make_any_machine();
    machine.bus.ram =
        (struct ram){guest_bytes(PAGES * RAM_PAGE), PAGES * RAM_PAGE, &machine.written};
    machine.written.pages = ram_pages;
    machine.origin_size = any_up_to(PAGES) * RAM_PAGE;
    machine.origin = any_bytes(machine.origin_size);
    scratch_device.size = any_up_to(PAGES * RAM_PAGE);
    scratch_file.fd = ANY(int);
    ASSUME(history_begin(&history, &machine, any_bool(), &error));
}

static void make_any_history(void)
{
    begin();
    CLAIM(history_is_sound(), "a new history is sound");

    history.step_count = any_up_to(HISTORY_STEPS_MAX);
    history.overflows = any_bool();
    history.reserved = ANY(uint32_t);
    if (any_bool())
        history_protect(&history, ANY(uint64_t));
    use_any_of_pool(&history.pool, 0, history.pool.capacity);
    for (size_t i = 0; i < HISTORY_STEPS_MAX; i++) {
        steps[i] = (struct kept_step){ANY(uint64_t), (struct snapshot *)some_page, step_maps[i]};
        step_maps[i][RAM_TRACK] = any_up_to(ALL_PAGES);
        step_maps[i][FIRST_DISK_TRACK] = any_up_to(ALL_PAGES);
    }
    for (size_t i = 0; i < history.track_count; i++) {
        tracks[i].latest = any_up_to(ALL_PAGES);
        tracks[i].origin = any_up_to(ALL_PAGES);
        add_any_of(tracks[i].written, ALL_PAGES);
    }
    ASSUME(history_is_sound());
}

/*
 * Any step can be released or dropped.
 *
 * Without: `forget_disks: page_set_clear(track->written);`
 */
void prove_dropping(void)
{
    make_any_history();
    size_t before = history.step_count;
    struct kept_step *step = history_find(&history, ANY(uint64_t));
    ASSUME(step);

    if (any_bool())
        history_release(&history, step);
    else
        drop_stalest(&history);

    CLAIM(history_is_sound() && history.step_count == before - 1, "it is sound, with a step less");
}

void contract_drop_stalest(struct history *dropped_from)
{
    REQUIRE(history.step_count > 0);
    history.step_count--;
    use_any_of_pool(&history.pool, 0, history.pool.used);
    if (history.step_count > 0)
        return;

    tracks[FIRST_DISK_TRACK].latest = 0;
    tracks[FIRST_DISK_TRACK].origin = 0;
    disk_written.count = 0;
    history.reserved = 0;
}

/*
 * Making room ends, and there is room if it says so.
 *
 * Contract: drop_stalest
 * Mutant: `+ history->reserved + MAP_PUT_ROOM <=` -> `+ history->reserved <=`
 */
void prove_room(void)
{
    make_any_history();

    if (make_room(&history))
        CLAIM(pool_has_room(&history.pool) && history_is_sound(), "there is room");
}

bool contract_make_room(struct history *full)
{
    if (history.lasting)
        return pool_has_room(&history.pool) && any_bool();

    if (history.step_count > 0 && any_bool()) {
        history.step_count = any_between(1, history.step_count);
        contract_drop_stalest(full);
    }
    ASSUME(pool_has_room(&history.pool));
    return true;
}

/*
 * Whatever the guest writes to its disk, the old content is kept first.
 *
 * Contract: make_room
 * Unwind: before_disk_write.0:3
 * Mutant: `if (map_get(&history->pool, track->origin, page))` -> `if (1)`
 */
void prove_disk_write(void)
{
    make_any_history();
    uint64_t offset = any_up_to(PAGES * RAM_PAGE), size = any_between(1, PAGES * RAM_PAGE);
    ASSUME(offset + size <= scratch_device.size);

    if (scratch_file.before_write(scratch_file.context, offset, size, &error))
        CLAIM(history_is_sound(), "it is sound after a write");
}

/*
 * Copying the pages that the guest has changed reads only RAM, and does not overfill the pool.
 *
 * Contract: make_room
 * Unwind: catch_up_ram.0:3 catch_up_disk.0:3
 * Without: `catch_up_ram: if (!make_room(history))`
 */
void prove_catching_up(void)
{
    make_any_history();

    if (catch_up(&history, &error) != KEEPING_FAILED)
        CLAIM(history_is_sound(), "it is sound after catching up");
}

/* The state before it is already any sound one. */
enum keeping contract_catch_up(struct history *behind, struct error *set)
{
    return any_up_to(KEEPING_FAILED);
}

/*
 * Keeping a step does not overfill the list.
 *
 * Contract: make_room drop_stalest catch_up
 * Without: `if (history->step_count == HISTORY_STEPS_MAX)`
 */
void prove_keeping(void)
{
    make_any_history();

    if (history_keep(&history, ANY(uint64_t), &error) != KEEPING_FAILED)
        CLAIM(history_is_sound(), "it is sound after a step");
}

/*
 * A rollback writes only RAM and the disk, from pages that were kept.
 *
 * Mutant: `return map_get(pool, track->origin, page);` -> `return NULL;`
 */
void prove_rollback(void)
{
    make_any_history();
    struct kept_step *step = history_find(&history, ANY(uint64_t));
    ASSUME(step);

    if (history_roll_back(&history, step, &error))
        CLAIM(history_is_sound(), "it is sound after a rollback");
}

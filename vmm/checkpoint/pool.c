#include "vmm/checkpoint/pool.h"

#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "vmm/vm.h"

#define LEVELS       3 /* of nodes. Level 0 is content. */
#define FANOUT       1024
#define BUCKET_SHARE 4 /* pages to a bucket, in a full pool */

struct pool_entry {
    uint64_t hash;
    uint64_t references;
    uint32_t next; /* in its bucket, or in the free list */
};

bool pool_init(struct pool *pool, uint32_t capacity, struct error *error)
{
    size_t count = (size_t)capacity + 1;
    *pool = (struct pool){
        .pages = vm_map_private(-1, 0, count * RAM_PAGE),
        .entries = xcalloc(count, sizeof *pool->entries),
        .buckets = xcalloc(capacity / BUCKET_SHARE, sizeof *pool->buckets),
        .capacity = capacity,
    };
    random_fill(&pool->seed, sizeof pool->seed);
    return pool->pages != MAP_FAILED || fail_errno(error, "cannot reserve memory for checkpoints");
}

/* Those of node 0 are all 0, since its page is never written. */
static uint32_t *children(const struct pool *pool, uint32_t node)
{
    return (uint32_t *)pool->pages[node];
}

static uint32_t *bucket(const struct pool *pool, uint64_t hash)
{
    return &pool->buckets[hash % (pool->capacity / BUCKET_SHARE)];
}

static size_t index_at(uint64_t page, int level)
{
    return (page >> 10 * (level - 1)) % FANOUT;
}

static uint32_t allocate(struct pool *pool, const void *bytes)
{
    assert(pool->used < pool->capacity);
    uint32_t id = pool->first_free ?: ++pool->fresh;
    pool->first_free = pool->entries[id].next;
    pool->entries[id] = (struct pool_entry){.references = 1};
    pool->used++;
    memcpy(pool->pages[id], bytes, RAM_PAGE);
    return id;
}

static void release(struct pool *pool, uint32_t id, int level)
{
    struct pool_entry *entry = &pool->entries[id];
    if (id == 0 || --entry->references > 0)
        return;
    for (size_t i = 0; level > 0 && i < FANOUT; i++)
        release(pool, children(pool, id)[i], level - 1);
    if (level == 0) {
        uint32_t *link = bucket(pool, entry->hash);
        while (*link != id)
            link = &pool->entries[*link].next;
        *link = entry->next;
    }
    entry->next = pool->first_free;
    pool->first_free = id;
    pool->used--;
}

uint32_t pool_retain(struct pool *pool, uint32_t id)
{
    if (id)
        pool->entries[id].references++;
    return id;
}

static uint32_t intern(struct pool *pool, const void *bytes)
{
    uint64_t hash = XXH3_64bits_withSeed(bytes, RAM_PAGE, pool->seed);
    uint32_t *first = bucket(pool, hash);
    for (uint32_t id = *first; id; id = pool->entries[id].next)
        if (pool->entries[id].hash == hash && memcmp(pool->pages[id], bytes, RAM_PAGE) == 0)
            return pool_retain(pool, id);
    uint32_t id = allocate(pool, bytes);
    pool->entries[id].hash = hash;
    pool->entries[id].next = *first;
    return *first = id;
}

/* Makes the node in `slot` one that nobody shares. */
static uint32_t own(struct pool *pool, uint32_t *slot, int level)
{
    uint32_t shared = *slot;
    if (shared && pool->entries[shared].references == 1)
        return shared;
    *slot = allocate(pool, pool->pages[shared]);
    for (size_t i = 0; i < FANOUT; i++)
        pool_retain(pool, children(pool, shared)[i]);
    release(pool, shared, level);
    return *slot;
}

const uint8_t *map_get(const struct pool *pool, page_map map, uint64_t page)
{
    uint32_t id = map;
    for (int level = LEVELS; level > 0; level--)
        id = children(pool, id)[index_at(page, level)];
    return id ? pool->pages[id] : NULL;
}

void map_put(struct pool *pool, page_map *map, uint64_t page, const void *bytes)
{
    assert(page < MAP_PAGES_MAX);
    uint32_t *slot = map;
    for (int level = LEVELS; level > 0; level--)
        slot = &children(pool, own(pool, slot, level))[index_at(page, level)];
    uint32_t old = *slot;
    *slot = intern(pool, bytes);
    release(pool, old, 0);
}

void map_free(struct pool *pool, page_map *map)
{
    release(pool, *map, LEVELS);
    *map = 0;
}

static void compare(const struct pool *pool, uint32_t a, uint32_t b, int level, uint64_t prefix,
                    struct page_set *different)
{
    if (a == b)
        return;
    if (level == 0)
        page_set_add(different, prefix);
    for (size_t i = 0; level > 0 && i < FANOUT; i++)
        compare(pool, children(pool, a)[i], children(pool, b)[i], level - 1, prefix * FANOUT + i,
                different);
}

void map_compare(const struct pool *pool, page_map a, page_map b, struct page_set *different)
{
    compare(pool, a, b, LEVELS, 0, different);
}

/*
 * Each page of the pool has a number and a count of references. It is either content, which sits in
 * a hash table so that equal pages are found, or a node of a map: an array of FANOUT page numbers.
 * Nothing in a page says which it is. Whoever walks a map knows, from the level that it has
 * reached.
 *
 * Number 0 means "nothing". Its page is never written, so read as a node it has no children.
 *
 * Content is the guest's, and is only ever hashed, compared and copied. Nodes are ours alone.
 */
#include "vmm/checkpoint/pool.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "vmm/vm.h"

#define CONTENT_LEVEL 0
#define ROOT_LEVEL    3
#define FANOUT_BITS   10
#define FANOUT        (1U << FANOUT_BITS)
#define BUCKET_SHARE  4 /* pages to a bucket, in a full pool */

/* Few pools ever reach their file, and each would pay for its buckets by touching more memory. */
#define BUCKETED_IN_FILE_MAX (1U << 17)

struct pool_entry {
    uint64_t hash; /* of content */
    uint64_t references;
    uint32_t next; /* in its bucket, or in the free list */
};

bool pool_init(struct pool *pool, uint32_t capacity, uint32_t most_in_file, struct error *error)
{
    size_t count = (size_t)capacity + most_in_file + 1;
    size_t bucket_count = (capacity + MIN(most_in_file, BUCKETED_IN_FILE_MAX)) / BUCKET_SHARE;
    *pool = (struct pool){
        .pages = vm_map_private(-1, 0, count * RAM_PAGE),
        .entries = vm_map_private(-1, 0, count * sizeof *pool->entries),
        .buckets = xcalloc(bucket_count, sizeof *pool->buckets),
        .bucket_count = (uint32_t)bucket_count,
        .capacity = capacity,
        .in_memory = capacity,
    };
    if (pool->pages == MAP_FAILED || pool->entries == MAP_FAILED)
        return fail_errno(error, "cannot reserve memory for checkpoints");

    random_fill(&pool->seed, sizeof pool->seed);
    return true;
}

static uint32_t *children(const struct pool *pool, uint32_t node)
{
    return (uint32_t *)pool->pages[node];
}

/* Which child of a node at `level` leads to `page`. */
static size_t index_at(uint64_t page, int level)
{
    return (page >> (FANOUT_BITS * (level - 1))) % FANOUT;
}

static uint32_t *bucket(const struct pool *pool, uint64_t hash)
{
    return &pool->buckets[hash % pool->bucket_count];
}

void pool_grow(struct pool *pool, int fd, uint32_t pages)
{
    uint32_t in_file = pool->capacity - pool->in_memory;
    if (pages <= in_file)
        return;

    /* The room is taken now, since to touch a page that the disk cannot hold would kill us. */
    off_t offset = (off_t)(in_file * RAM_PAGE);
    size_t size = (pages - in_file) * RAM_PAGE;
    if (TEMP_FAILURE_RETRY(fallocate(fd, 0, offset, (off_t)size)) != 0)
        return;

    void *end = pool->pages[pool->capacity + 1];
    if (mmap(end, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, offset) == end)
        pool->capacity = pool->in_memory + pages;
}

/* Returns a page with one reference that holds a copy of `bytes`. */
static uint32_t allocate(struct pool *pool, const void *bytes)
{
    assert(pool->used < pool->capacity);
    uint32_t id = pool->first_free;
    if (id)
        pool->first_free = pool->entries[id].next;
    else
        id = ++pool->fresh;
    pool->used++;

    pool->entries[id] = (struct pool_entry){.references = 1};
    memcpy(pool->pages[id], bytes, RAM_PAGE);
    return id;
}

static void remove_from_bucket(struct pool *pool, uint32_t id)
{
    uint32_t *link = bucket(pool, pool->entries[id].hash);
    while (*link != id)
        link = &pool->entries[*link].next;
    *link = pool->entries[id].next;
}

/* Drops one reference. A node that thereby goes drops those to its children. */
static void release(struct pool *pool, uint32_t id, int level)
{
    if (id == 0)
        return;
    struct pool_entry *entry = &pool->entries[id];
    entry->references--;
    if (entry->references > 0)
        return;

    if (level == CONTENT_LEVEL) {
        remove_from_bucket(pool, id);
    } else {
        for (size_t i = 0; i < FANOUT; i++)
            release(pool, children(pool, id)[i], level - 1);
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

/* Returns a new reference to the page with this content, which is added if there is none. */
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
    *first = id;
    return id;
}

/* Makes the node in `slot` one that no other map shares, so that it can be changed. */
static void unshare_node(struct pool *pool, uint32_t *slot, int level)
{
    uint32_t shared = *slot;
    if (shared && pool->entries[shared].references == 1)
        return;

    *slot = allocate(pool, pool->pages[shared]);
    for (size_t i = 0; i < FANOUT; i++)
        pool_retain(pool, children(pool, shared)[i]);
    release(pool, shared, level);
}

uint64_t map_nodes_most(uint64_t pages)
{
    uint64_t nodes = 0;
    for (int level = CONTENT_LEVEL; level < ROOT_LEVEL; level++) {
        pages = (pages + FANOUT - 1) / FANOUT;
        nodes += pages;
    }
    return nodes;
}

const uint8_t *map_get(const struct pool *pool, page_map map, uint64_t page)
{
    uint32_t id = map;
    for (int level = ROOT_LEVEL; level > CONTENT_LEVEL; level--)
        id = children(pool, id)[index_at(page, level)];

    if (id == 0)
        return NULL;
    return pool->pages[id];
}

void map_put(struct pool *pool, page_map *map, uint64_t page, const void *bytes)
{
    assert(page < MAP_PAGES_MAX);
    uint32_t *slot = map;
    for (int level = ROOT_LEVEL; level > CONTENT_LEVEL; level--) {
        unshare_node(pool, slot, level);
        slot = &children(pool, *slot)[index_at(page, level)];
    }

    /* In this order, since the old content may be the new. */
    uint32_t old = *slot;
    *slot = intern(pool, bytes);
    release(pool, old, CONTENT_LEVEL);
}

void map_free(struct pool *pool, page_map *map)
{
    release(pool, *map, ROOT_LEVEL);
    *map = 0;
}

/* `prefix` is the high part of the page number, as far as the walk has fixed it. */
static void compare(const struct pool *pool, uint32_t a, uint32_t b, int level, uint64_t prefix,
                    struct page_set *different)
{
    if (a == b)
        return;
    if (level == CONTENT_LEVEL) {
        page_set_add(different, prefix);
        return;
    }

    for (size_t i = 0; i < FANOUT; i++)
        compare(pool, children(pool, a)[i], children(pool, b)[i], level - 1, prefix * FANOUT + i,
                different);
}

void map_compare(const struct pool *pool, page_map a, page_map b, struct page_set *different)
{
    compare(pool, a, b, ROOT_LEVEL, 0, different);
}

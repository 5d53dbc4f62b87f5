/*
 * The memory of a history: a capped pool of pages, and maps from page numbers to them.
 *
 * A map is a radix tree whose nodes are pages of the pool too. Maps share all that they have in
 * common, so a copy is one reference, and a change or a comparison costs by the pages that differ.
 * Pages with equal content are one page: xxHash finds the candidates, and their bytes decide.
 */
#pragma once

#include "base/error.h"
#include "devices/ram.h"

#define MAP_PAGES_MAX (1ULL << 30)
#define MAP_PUT_ROOM  4 /* the most pages of the pool that one map_put takes */

/* A map is the number of its root. 0 is the empty one. */
typedef uint32_t page_map;

struct pool {
    uint8_t (*pages)[RAM_PAGE]; /* page 0 is never given out */
    struct pool_entry *entries;
    uint32_t *buckets;
    uint32_t bucket_count;
    uint32_t capacity, used;
    uint32_t in_memory; /* how much of the capacity is. The rest lies in a file */
    uint32_t fresh, first_free;
    uint64_t seed; /* random, so that a guest cannot aim its pages at one bucket */
};

/* The pages cost nothing until they are used. */
bool pool_init(struct pool *pool, uint32_t capacity, uint32_t most_in_file, struct error *error);

/* Grows it until `pages`, up to `most_in_file`, lie in the file `fd`. On a full disk it stays. */
void pool_grow(struct pool *pool, int fd, uint32_t pages);

static inline bool pool_has_room(const struct pool *pool)
{
    return pool->capacity - pool->used >= MAP_PUT_ROOM;
}

/* The most nodes that a map can have whose page numbers are all below `pages`. */
uint64_t map_nodes_most(uint64_t pages);

/* NULL if the map has nothing for that page. */
const uint8_t *map_get(const struct pool *pool, page_map map, uint64_t page);
/* Needs pool_has_room. Copies of the map stay as they were. */
void map_put(struct pool *pool, page_map *map, uint64_t page, const void *bytes);
/* Takes a reference to a page and returns it. For a root, that copies the map. */
uint32_t pool_retain(struct pool *pool, uint32_t id);
void map_free(struct pool *pool, page_map *map);
/* Adds each page for which the two differ. */
void map_compare(const struct pool *pool, page_map a, page_map b, struct page_set *different);

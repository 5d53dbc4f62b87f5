/*
 * The pool of pages behind checkpoints, made small: a page has 8 bytes, and a map has two levels of
 * two children each. A page may hold anything, and all pages have the same hash.
 *
 * Bound: RAM_PAGE = 8ULL
 * Bound: FANOUT_BITS = 1
 * Bound: ROOT_LEVEL = 2
 * Bound: MAP_PAGES_MAX = 4
 * Unwind: 3
 */
#include "tests/proofs/models/error.h"

#include "vmm/checkpoint/pool.c"

#define CAPACITY 8

static struct pool pool;
static unsigned pages_listed;
static bool are_equal;

static uint32_t pages[CAPACITY + 1][FANOUT];
static struct pool_entry entries[CAPACITY + 1];
static uint32_t buckets[CAPACITY / BUCKET_SHARE];

void *vm_map_private(int fd, uint64_t offset, uint64_t size)
{
    REQUIRE(size == sizeof pages || size == sizeof entries);
    return size == sizeof pages ? (void *)pages : entries;
}

void *xcalloc(size_t count, size_t size)
{
    REQUIRE(count * size == sizeof buckets);
    return buckets;
}

void random_fill(void *bytes, size_t size)
{
    REQUIRE(is_writable(bytes, size));
}

XXH64_hash_t XXH3_64bits_withSeed(const void *bytes, size_t size, XXH64_hash_t seed)
{
    REQUIRE(is_readable(bytes, size));
    return 1;
}

void *memcpy(void *to, const void *from, size_t size)
{
    REQUIRE(size == RAM_PAGE);
    for (size_t i = 0; i < FANOUT; i++)
        ((uint32_t *)to)[i] = ((const uint32_t *)from)[i];
    return to;
}

static bool is_same(const void *a, const void *b)
{
    const uint32_t *first = a, *second = b;
    return first[0] == second[0] && first[1] == second[1];
}

/* The two cases are proved apart, which keeps the numbers of the pages plain to CBMC. */
int memcmp(const void *a, const void *b, size_t size)
{
    REQUIRE(size == RAM_PAGE);
    ASSUME(is_same(a, b) == are_equal);
    return !are_equal;
}

void page_set_add(struct page_set *set, uint64_t page)
{
    REQUIRE(page < MAP_PAGES_MAX);
    pages_listed |= 1U << page;
}

static void change_a_copy(uint64_t first_page, uint64_t second_page)
{
    struct error error;
    uint32_t first[FANOUT], second[FANOUT];
    pool_init(&pool, CAPACITY, 0, &error);

    page_map map = 0;
    map_put(&pool, &map, first_page, first);
    page_map copy = pool_retain(&pool, map);
    CLAIM(pool_has_room(&pool), "a page has taken no more room than was promised");
    map_put(&pool, &copy, second_page, second);

    CLAIM(is_same(map_get(&pool, map, first_page), first), "the map is as it was");
    CLAIM(is_same(map_get(&pool, copy, second_page), second), "the copy has changed");
    map_compare(&pool, map, copy, NULL);
    CLAIM(pages_listed == 1U << second_page, "they differ in just that page");

    map_free(&pool, &map);
    map_free(&pool, &copy);
    CLAIM(pool.used == 0, "all is given back");
}

/*
 * A page is put in a map, the map is copied, the page is replaced in the copy, and both are freed.
 * Whatever the guest's pages hold, they are never taken for nodes, and the map does not change.
 *
 * Mutant: `if (shared && pool->entries[shared].references == 1)` -> `if (shared)`
 */
void prove_copy_on_write(void)
{
    change_a_copy(2, 2);
    PROBE("it returns");
}

/*
 * The same, where the copy gets another page with equal content, which the two then share.
 *
 * Mutant: `return pool_retain(pool, id);` -> `return id;`
 */
void prove_sharing(void)
{
    are_equal = true;
    change_a_copy(2, 1);
    PROBE("it returns");
}

int fallocate(int fd, int mode, off_t offset, off_t size)
{
    REQUIRE(offset >= 0 && size > 0);
    return any_status();
}

void *mmap(void *place, size_t size, int protection, int flags, int fd, off_t offset)
{
    CLAIM(is_writable(place, size), "the file is mapped only over the pool's own room");
    return any_bool() ? place : NULL;
}

/*
 * Growing into a file replaces no other memory, if it is asked for no more than was reserved.
 *
 * Mutant: `(pages - in_file) * RAM_PAGE` -> `pages * RAM_PAGE`
 * Slow: it takes over two seconds
 */
void prove_growth(void)
{
    uint32_t most_in_file = ANY(uint16_t);
    pool.in_memory = ANY(uint16_t);
    pool.capacity = pool.in_memory + any_up_to(most_in_file);
    pool.pages = any_bytes((pool.in_memory + most_in_file + 1ULL) * RAM_PAGE);

    pool_grow(&pool, ANY(int), any_up_to(most_in_file));

    CLAIM(pool.capacity <= pool.in_memory + most_in_file, "it stays within what was reserved");
    CLAIM(map_nodes_most(MAP_PAGES_MAX) == 3, "a full map's nodes are counted");
}

/*
 * The allocator of RAM.
 *
 * RAM is managed in chunks of one huge page. A chunk is opened, and gets its bookkeeping, only when
 * the ones before it are full, so start-up does not depend on the memory limit. The lowest free
 * page is always the one handed out, which keeps the host's share of untouched RAM small.
 *
 * The host promises that RAM starts as zeros, so a page that was never handed out is not cleared.
 * That matters, because the first touch of a page is the expensive one.
 */
#include "guest/mm/page.h"

#include "guest/abi/machine.h"
#include "guest/kernel/power.h"
#include "guest/lib/string.h"
#include "guest/mm/paging.h"
#include "guest/mm/pressure.h"

/* For what must happen between the kill of a process and its exit: see pressure.c. */
#define RESERVE_MAX 256UL

#define WORD_BITS 64

struct chunk {
    u64 used[HUGE_PAGES / WORD_BITS];
    size_t free;
    size_t untouched; /* pages from this one on were never handed out, so are still zero */
    u32 references[HUGE_PAGES];
    u16 tags[HUGE_PAGES];
};

_Static_assert(sizeof(struct chunk) <= PAGE_SIZE, "a chunk's bookkeeping is one page");

enum contents {
    ANY_CONTENTS,
    ZEROED,
};

static struct chunk **chunks;
static size_t chunk_count, opened;
static size_t lowest; /* no chunk before this one has a free page */
static size_t total, in_use;
static bool reserve_is_open;

static char *page_at(size_t chunk, size_t index)
{
    return kernel_address(MACHINE_RAM_BASE + chunk * HUGE_SIZE + index * PAGE_SIZE);
}

static size_t number_of(const void *page)
{
    return (physical_address(page) - MACHINE_RAM_BASE) / PAGE_SIZE;
}

static struct chunk *chunk_of(const void *page)
{
    return chunks[number_of(page) / HUGE_PAGES];
}

static size_t index_of(const void *page)
{
    return number_of(page) % HUGE_PAGES;
}

static u64 bit_of(size_t index)
{
    return 1UL << index % WORD_BITS;
}

static bool is_used(const struct chunk *chunk, size_t index)
{
    return chunk->used[index / WORD_BITS] & bit_of(index);
}

/* Hands out `count` free pages of a chunk, from `first` on. */
static void *claim(size_t number, size_t first, size_t count, enum contents contents)
{
    struct chunk *chunk = chunks[number];
    if (contents == ZEROED && first < chunk->untouched)
        memset(page_at(number, first), 0, MIN(count, chunk->untouched - first) * PAGE_SIZE);

    for (size_t index = first; index < first + count; index++) {
        chunk->used[index / WORD_BITS] |= bit_of(index);
        chunk->references[index] = 1;
    }
    chunk->untouched = MAX(chunk->untouched, first + count);
    chunk->free -= count;
    in_use += count;
    return page_at(number, first);
}

/* `books` is a zeroed page for the bookkeeping, or NULL to use the chunk's own first. */
static void open_chunk(void *books)
{
    size_t number = opened++;
    char *start = page_at(number, 0);
    paging_map_ram(physical_address(start));

    /* The host attaches further RAM at a plain store to it; see MACHINE_RAM_EAGER. */
    if (number && number * HUGE_SIZE % MACHINE_RAM_EAGER == 0)
        *(volatile char *)start = 0;

    /* A load, since the host may have put something there. */
    if (number * HUGE_SIZE == MACHINE_RAM_SMALL)
        (void)*(volatile char *)start;

    chunks[number] = books ? books : (void *)start;
    chunks[number]->free = HUGE_PAGES;
    if (!books)
        claim(number, 0, 1, ANY_CONTENTS);
}

void pages_init(u64 first_free, u64 ram_end)
{
    chunk_count = (ram_end - MACHINE_RAM_BASE) / HUGE_SIZE;
    total = chunk_count * HUGE_PAGES;

    /* After what the host loaded come paging's pages, the array, and the books for all of that. */
    chunks = kernel_address(paging_init(first_free, ram_end));
    char *books = (char *)align_up((u64)(chunks + chunk_count), PAGE_SIZE);
    for (; opened * HUGE_PAGES < number_of(books); books += PAGE_SIZE)
        open_chunk(books);

    size_t taken = number_of(books);
    for (size_t number = 0; number < opened; number++)
        claim(number, 0, MIN(HUGE_PAGES, taken - number * HUGE_PAGES), ANY_CONTENTS);

    paging_grow_pool();
}

/* The first of `count` free pages in a row, or HUGE_PAGES. The chunk is not full. */
static size_t find_run(const struct chunk *chunk, size_t count)
{
    size_t word = 0;
    while (chunk->used[word] == UINT64_MAX)
        word++;
    size_t first = word * WORD_BITS + (size_t)__builtin_ctzl(~chunk->used[word]);

    for (size_t index = first; index < HUGE_PAGES; index++) {
        if (is_used(chunk, index))
            first = index + 1;
        else if (index - first + 1 == count)
            return first;
    }
    return HUGE_PAGES;
}

static bool would_take_reserve(size_t count)
{
    size_t reserve = MIN(total / 64, RESERVE_MAX);
    if (pages_free() >= 2 * reserve)
        reserve_is_open = false;
    return !reserve_is_open && pages_free() < reserve + count;
}

static void *try_allocate(size_t count, enum contents contents)
{
    if (would_take_reserve(count))
        return NULL;

    while (lowest < opened && !chunks[lowest]->free)
        lowest++;

    for (size_t number = lowest; number < chunk_count; number++) {
        if (number == opened)
            open_chunk(NULL);
        if (chunks[number]->free < count)
            continue;

        size_t first = find_run(chunks[number], count);
        if (first < HUGE_PAGES)
            return claim(number, first, count, contents);
    }
    return NULL;
}

void pages_open_reserve(void)
{
    reserve_is_open = true;
}

static void *allocate(size_t count, enum contents contents)
{
    for (;;) {
        void *pages = try_allocate(count, contents);
        if (pages)
            return pages;
        pressure_relieve();
    }
}

void *page_alloc(void)
{
    return allocate(1, ANY_CONTENTS);
}

void *page_alloc_zeroed(void)
{
    return allocate(1, ZEROED);
}

void *page_copy(const void *page)
{
    return memcpy(page_alloc(), page, PAGE_SIZE);
}

void *page_alloc_run(size_t count)
{
    assert(count <= HUGE_PAGES / 2);
    return allocate(count, ZEROED);
}

void *page_try_alloc_run(size_t count)
{
    return try_allocate(count, ZEROED);
}

void *page_try_alloc_huge(void)
{
    if (would_take_reserve(HUGE_PAGES + 1))
        return NULL;

    for (size_t number = lowest; number < opened; number++)
        if (chunks[number]->free == HUGE_PAGES)
            return claim(number, 0, HUGE_PAGES, ZEROED);

    /* The new chunk's books must lie elsewhere, and finding a page for them may open a chunk. */
    if (opened + 2 > chunk_count)
        return NULL;
    open_chunk(page_alloc_zeroed());
    return claim(opened - 1, 0, HUGE_PAGES, ZEROED);
}

void page_get(void *page)
{
    chunk_of(page)->references[index_of(page)]++;
}

void page_put(void *page)
{
    struct chunk *chunk = chunk_of(page);
    size_t index = index_of(page);
    assert(chunk->references[index]);
    if (--chunk->references[index])
        return;

    chunk->used[index / WORD_BITS] &= ~bit_of(index);
    chunk->free++;
    in_use--;
    lowest = MIN(lowest, number_of(page) / HUGE_PAGES);
}

u32 page_references(const void *page)
{
    return chunk_of(page)->references[index_of(page)];
}

u16 *page_tag(const void *page)
{
    return &chunk_of(page)->tags[index_of(page)];
}

void pages_clear_free(void)
{
    for (size_t number = lowest; number < opened; number++)
        for (size_t index = 0; index < chunks[number]->untouched; index++)
            if (!is_used(chunks[number], index))
                memset(page_at(number, index), 0, PAGE_SIZE);
}

size_t pages_total(void)
{
    return total;
}

size_t pages_free(void)
{
    return total - in_use;
}

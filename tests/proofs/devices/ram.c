/*
 * Address translation, and the set of written pages.
 *
 * Unwind: 5
 */
#include "tests/proofs/proof.h"

#include "devices/ram.c"

#define RAM_SIZE_MAX (1ULL << 44)

static uint64_t page_limit, watched_page;
static bool watched_page_was_added;

void contract_page_set_add(struct page_set *set, uint64_t page)
{
    REQUIRE(page < page_limit);
    watched_page_was_added |= page == watched_page;
}

static struct ram any_ram(void)
{
    page_limit = any_up_to(RAM_SIZE_MAX / RAM_PAGE - 1);
    return (struct ram){.host = any_bytes(page_limit * RAM_PAGE), .size = page_limit * RAM_PAGE};
}

/*
 * For every address, size and amount of RAM: a range is granted exactly if all of it is RAM, and
 * the pointer is to that range. Every DMA starts here.
 *
 * Without: `if (size > ram->size - offset)`
 * Without: `if (offset > ram->size)`
 * Without: `if (address < MACHINE_RAM_BASE)`
 */
void prove_range(void)
{
    struct ram ram = any_ram();
    uint64_t address = ANY(uint64_t), size = ANY(uint64_t);

    uint8_t *bytes = ram_range(&ram, address, size, any_bool());

    unsigned __int128 end = (unsigned __int128)(address - MIN(address, MACHINE_RAM_BASE)) + size;
    bool is_ram = address >= MACHINE_RAM_BASE && end <= ram.size;
    CLAIM((bytes != NULL) == is_ram, "it is granted exactly if all of it is RAM");
    if (bytes)
        CLAIM(bytes == ram.host + (address - MACHINE_RAM_BASE), "the pointer is to that range");
}

/*
 * Each page of a range that is given out for writing is noted for the next checkpoint, and no page
 * beyond RAM is. The range is up to two pages long, and so lies in up to three.
 *
 * Contract: page_set_add
 * Mutant: `page * RAM_PAGE < offset + size` -> `(page + 1) * RAM_PAGE <= offset + size`
 */
void prove_writes_are_noted(void)
{
    struct ram ram = any_ram();
    ram.written = &(struct page_set){0};
    uint64_t offset = any_up_to(RAM_SIZE_MAX - 1), size = any_between(1, 2 * RAM_PAGE);
    watched_page = (offset + any_up_to(size - 1)) / RAM_PAGE;

    if (ram_range(&ram, MACHINE_RAM_BASE + offset, size, true))
        CLAIM(watched_page_was_added, "the page of any byte in the range is noted");
}

void *xcalloc(size_t count, size_t size)
{
    REQUIRE(size == sizeof(uint64_t));
    return __CPROVER_allocate(count * sizeof(uint64_t), true);
}

/* The set grows only from nothing here, and gets less room than it asks for. */
void *xreallocarray(void *old, size_t count, size_t size)
{
    static uint32_t pages[2];
    REQUIRE(old == NULL && count * size >= sizeof pages);
    return pages;
}

/*
 * A set for 150 pages takes any two, lists each once, and is empty when it has been cleared.
 *
 * Without: `if (*word & bit)`
 * Mutant: `limit / BITS_PER_WORD + 1` -> `limit / BITS_PER_WORD`
 */
void prove_page_set(void)
{
    struct page_set set;
    const uint64_t limit = 150;
    uint64_t first = any_up_to(limit - 1), second = any_up_to(limit - 1);
    page_set_init(&set, limit);

    page_set_add(&set, first);
    page_set_add(&set, second);
    CLAIM(set.count == (first == second ? 1 : 2), "each page is listed once");
    CLAIM(set.end > first && set.end > second, "its end is above them");

    page_set_clear(&set);
    CLAIM(set.count == 0 && set.bits[first / BITS_PER_WORD] == 0, "it is empty");
}

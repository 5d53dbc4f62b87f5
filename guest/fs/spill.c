/*
 * A page is given its block when it is first written, though it goes there only if memory runs
 * short. So a task that fits in memory never uses the disk, and reclaim never finds it full.
 *
 * When the scratch disk has no block left, new pages stay in memory for good. They are refused
 * before they would leave the processes none, so that files alone never get one killed.
 */
#include "guest/fs/spill.h"

#include "guest/drivers/virtio.h"
#include "guest/fs/cache.h"
#include "guest/kernel/power.h"
#include "guest/mm/page.h"
#include "guest/mm/pressure.h"

#define WORD_BITS 64

/* A file's inode and name take about 400 bytes, so this many take three quarters of memory. */
#define ENTRIES_PER_PAGE_OF_RAM 8

static struct spill scratch;

static struct spill *find_scratch(void)
{
    if (!scratch.disk)
        scratch.disk = virtio_find(MACHINE_ROLE_SCRATCH, NULL);
    return scratch.disk ? &scratch : NULL;
}

/* NULL for shared memory, which is memory and counts against that limit. */
static struct spill *scratch_for(const struct inode *inode)
{
    return inode->mount == &nameless_mount ? NULL : find_scratch();
}

struct spill *spill_of(const struct inode *inode, u32 block)
{
    return block & BLOCK_IN_SCRATCH ? &scratch : inode->mount->spill;
}

static u64 capacity(const struct spill *spill)
{
    if (!spill)
        return 0;
    return MIN(spill->disk->sectors / (PAGE_SIZE / SECTOR_SIZE), BLOCK_IN_SCRATCH - 1);
}

static u64 blocks_free(const struct spill *spill)
{
    if (!spill || spill->failed)
        return 0;

    /* A checkpoint may have been resumed with a smaller disk. */
    u64 never_used = capacity(spill) - MIN(spill->used, capacity(spill));
    return never_used + spill->free_count;
}

/* The lowest block that has been freed. There is one. */
static u32 reuse_block(struct spill *spill)
{
    u64 key = 0;
    u64 *word = index_next(&spill->free, &key);
    unsigned bit = (unsigned)__builtin_ctzl(*word);

    *word &= ~(1UL << bit);
    if (!*word)
        index_remove(&spill->free, key);
    spill->free_count--;
    return (u32)(key * WORD_BITS + bit);
}

/* There is one to take. */
static u32 take_block(struct spill *spill)
{
    /* Freed blocks go first, so that the host's file grows no larger than it must. */
    if (spill->free_count > 0)
        return reuse_block(spill);
    return ++spill->used;
}

u32 spill_allocate(const struct inode *inode)
{
    if (blocks_free(inode->mount->spill) > 0)
        return take_block(inode->mount->spill);
    if (blocks_free(scratch_for(inode)) > 0)
        return take_block(&scratch) | BLOCK_IN_SCRATCH;
    return 0;
}

void spill_free(const struct inode *inode, u32 block)
{
    struct spill *spill = spill_of(inode, block);
    u32 number = spill_number(block);
    *index_slot(&spill->free, number / WORD_BITS) |= 1UL << (number % WORD_BITS);
    spill->free_count++;
}

/* How much memory files must leave to the processes. */
static u64 pages_left_to_processes(void)
{
    return pages_total() / 8;
}

static void report_full(void)
{
    static bool reported;
    if (reported)
        return;

    reported = true;
    note("there is no room for more files: limits.scratch is %lu MiB, and memory is full too",
         capacity(find_scratch()) * PAGE_SIZE / MIB);
}

bool spill_has_room(const struct inode *inode, u64 pages)
{
    if (inode->mount->spill)
        return true;

    u64 blocks = blocks_free(scratch_for(inode));
    if (pages <= blocks)
        return true;
    if (pressure_can_spare(pages - blocks + pages_left_to_processes()))
        return true;

    if (inode->mount != &nameless_mount)
        report_full();
    return false;
}

bool scratch_has_room_for_entry(const struct mount *mount)
{
    /* Names never spill, and neither a kill nor reclaim frees them. */
    if (mount->entries >= pages_total() * ENTRIES_PER_PAGE_OF_RAM) {
        static bool reported;
        if (!reported)
            note("there is no room for more than %lu files: raise limits.memory", mount->entries);
        reported = true;
        return false;
    }

    if (blocks_free(find_scratch()) > 0 || pressure_can_spare(pages_left_to_processes()))
        return true;
    report_full();
    return false;
}

u64 scratch_pages_total(void)
{
    return capacity(find_scratch()) + pages_total() - pages_left_to_processes();
}

u64 scratch_pages_free(void)
{
    u64 memory = pages_free() + cache_evictable_pages;
    return blocks_free(find_scratch()) + memory - MIN(memory, pages_left_to_processes());
}

/*
 * Memory is taken back in the order of what it costs to lose:
 *
 *   1. anonymous pages that were mapped ahead and never used, which cost a fault if they ever are;
 *   2. file pages that nothing has mapped, which are written to a spill disk first if they are
 * dirty;
 *   3. file pages that are mapped;
 *   4. a whole process (oom.c).
 *
 * Finding the first sort means looking at every anonymous page, so it comes first only if much has
 * been mapped ahead since the last look. Otherwise it is the last thing tried before a kill.
 */
#include "guest/mm/pressure.h"

#include "guest/fs/cache.h"
#include "guest/fs/fs.h"
#include "guest/kernel/clock.h"
#include "guest/mm/fault.h"
#include "guest/mm/oom.h"
#include "guest/mm/page.h"

#define RECLAIM_BATCH 512

/* With less than several fault windows to gain, faults would only evict each other. */
#define RECLAIM_LEAST 192

/* Thrashing is this many rounds of unmapping every file, with no longer pause between any two. */
#define THRASH_ROUNDS     32
#define THRASH_PAUSE      (200 * NS_PER_MS)
#define CRAMPED_PAGES_MAX 8192UL

static size_t mapped_ahead; /* since the last look */

void pressure_note_mapped_ahead(size_t pages)
{
    mapped_ahead += pages;
}

/* Returns how many pages that has freed. */
static size_t take_unused_pages(void)
{
    size_t before = pages_free();
    mapped_ahead = 0;
    spaces_for_each(space_release_unused_pages);
    return pages_free() - before;
}

/*
 * When hardly any memory is left for files, a program's code is read again and again, and a process
 * that is still growing takes minutes to reach the limit. Memory has then run out in all but name.
 */
static bool is_thrashing(void)
{
    static u64 last_time;
    static unsigned rounds;

    bool is_cramped = cache_evictable_pages < MIN(pages_total() / 16, CRAMPED_PAGES_MAX);
    u64 now = clock_now();
    if (!is_cramped || now - last_time > THRASH_PAUSE)
        rounds = 0;
    last_time = now;

    rounds = (rounds + 1) % THRASH_ROUNDS;
    return rounds == 0;
}

/* Returns how many pages that has freed, or 0 if it is no use to go on so. */
static size_t take_file_pages(void)
{
    size_t freed = fs_reclaim(RECLAIM_BATCH);
    if (freed >= RECLAIM_LEAST)
        return freed;

    /* The cache cannot give up a page that is mapped, so unmap them all and ask again. */
    spaces_release_file_pages();
    if (is_thrashing())
        return 0;
    return freed + fs_reclaim(RECLAIM_BATCH);
}

void pressure_relieve(void)
{
    size_t freed = 0;
    if (mapped_ahead >= pages_total() / 16)
        freed += take_unused_pages();
    if (freed < RECLAIM_LEAST)
        freed += take_file_pages();
    if (freed < RECLAIM_LEAST && mapped_ahead > 0)
        freed += take_unused_pages();
    if (freed >= RECLAIM_LEAST)
        return;

    oom_kill();

    /* Some of a process's memory comes back only as it exits, and others may run before it does. */
    pages_open_reserve();
}

static size_t pages_within_reach(void)
{
    return pages_free() + cache_evictable_pages;
}

bool pressure_can_spare(size_t pages)
{
    if (pages_within_reach() < pages && mapped_ahead >= RECLAIM_LEAST)
        take_unused_pages();
    return pages_within_reach() >= pages;
}

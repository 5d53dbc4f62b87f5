/*
 * Once, when a guest has idled for 100 ms, the monitor frees the pages of zeros in its first huge
 * page. In a task that fits there, most of the other pages are code that ran once or never, and
 * that can be read again in under a millisecond. So before then, the kernel drops them and clears
 * them.
 */
#include "guest/mm/idle.h"

#include "guest/drivers/platform.h"
#include "guest/fs/fs.h"
#include "guest/kernel/boot.h"
#include "guest/kernel/clock.h"
#include "guest/mm/page.h"
#include "guest/mm/space.h"

#define IDLE_NS (50 * NS_PER_MS)

static bool trimmed;

static bool is_small(void)
{
    return pages_total() - pages_free() <= HUGE_PAGES;
}

void idle_wait(u64 deadline)
{
    /* With checkpoints, the pages may be shared with other tasks, which clearing would undo. */
    if (trimmed || boot.resume || !is_small() || time_until(deadline) <= 2 * IDLE_NS) {
        platform_wait(deadline);
        return;
    }
    u64 idle = deadline_after(IDLE_NS);
    platform_wait(idle);
    if (time_until(idle) > IDLE_NS / 8) /* the host's clock and ours differ a little */
        return;
    spaces_release_file_pages();
    fs_reclaim(HUGE_PAGES);
    pages_clear_free();
    trimmed = true;
}

bool idle_wants_thrift(void)
{
    return trimmed && pages_total() - pages_free() < HUGE_PAGES / 2;
}

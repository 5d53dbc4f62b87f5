/*
 * A process's score is the pages that it holds, plus a thousandth of all memory for each point of
 * its oom_score_adj. That is Linux's rule.
 *
 * This runs from inside an allocation, which cannot wait for the victim to exit. So the victim's
 * address space is emptied on the spot, and condemned: from then on every access to it fails. The
 * victim may be in the middle of a system call, and must not go on with zeros in place of its data.
 */
#include "guest/mm/oom.h"

#include "guest/fs/file.h"
#include "guest/fs/fs.h"
#include "guest/fs/inode.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/lock.h"
#include "guest/kernel/power.h"
#include "guest/mm/fault.h"
#include "guest/mm/paging.h"
#include "guest/mm/pressure.h"
#include "guest/proc/lifecycle.h"

/* What any clone needs: a kernel stack, some page tables, and the first pages that it writes. */
#define CLONE_PAGES 128

/* What each thread and process that already exists is likely to touch soon. */
#define THREAD_MARGIN_PAGES  4
#define PROCESS_MARGIN_PAGES 32

static unsigned long kill_count;

/* Shared memory is a file with no name. Reclaim unmaps its pages, but cannot free them. */
static size_t shared_pages(const struct space *space)
{
    size_t pages = 0;
    regions_for_each (region, &space->regions) {
        const struct inode *inode = region->file ? region->file->inode : NULL;
        if (inode && inode->mount == &nameless_mount && S_ISREG(inode->mode))
            pages += MIN(inode->cache.written_pages, (region->end - region->start) / PAGE_SIZE);
    }
    return pages;
}

static size_t pages_held(const struct process *process)
{
    return process->space->resident_pages + shared_pages(process->space);
}

static long score(const struct process *process)
{
    return (long)pages_held(process) + process->oom_adjustment * (long)pages_total() / 1000;
}

static bool can_be_chosen(const struct process *process)
{
    if (!process->space || process->space->condemned)
        return false;
    return process->oom_adjustment != OOM_ADJUSTMENT_LEAST;
}

long oom_shown_score(const struct process *process)
{
    if (!can_be_chosen(process))
        return 0;

    long thousandths = score(process) * 1000 / (long)pages_total();
    return (1000 + MIN(thousandths, 1000)) * 2 / 3;
}

/* One that is on its way out anyway comes before any other. */
static struct process *choose(void)
{
    struct process *chosen = NULL;
    long highest = 0;
    list_for_each (process, &processes, struct process, link) {
        if (!can_be_chosen(process))
            continue;
        if (process->exiting && process->space->references == 1)
            return process;

        long own = score(process);
        if (!chosen || own > highest) {
            chosen = process;
            highest = own;
        }
    }
    return chosen;
}

static bool program_needs(const struct space *space)
{
    const struct process *program = process_find(FIRST_PID);
    return program && !program->exiting && program->space == space;
}

void oom_kill(void)
{
    /* The task may end here, and if not, this vCPU may be past its last look at the run queue. */
    vcpus_recall(vcpus_started);
    if (vcpus_are_parallel)
        interrupt_pending = true;

    struct process *victim = choose();
    if (!victim || program_needs(victim->space))
        fs_export_out_of_memory();

    if (!victim->exiting) {
        kill_count++;
        note("out of memory: killed process %d (%s), which held %lu MiB; raise limits.memory",
             victim->pid, victim->name, pages_held(victim) * PAGE_SIZE / MIB);
    }

    /* Others have the same address space if it was made with vfork. */
    struct space *space = victim->space;
    list_for_each (process, &processes, struct process, link)
        if (process->space == space)
            process_kill(process, SIGKILL);
    space_condemn(space);
}

unsigned long oom_kill_count(void)
{
    return kill_count;
}

static size_t count_processes(void)
{
    size_t count = 0;
    list_for_each (process, &processes, struct process, link)
        count++;
    return count;
}

/*
 * The margin grows with the number of processes. So a few can use nearly all memory and still fork,
 * while a flood is refused well before its members, by touching their pages, would have one killed.
 */
bool oom_allows_clone(const struct process *copied)
{
    if (pages_are_plentiful())
        return true;

    size_t margin =
        threads_alive() * THREAD_MARGIN_PAGES + count_processes() * PROCESS_MARGIN_PAGES;
    size_t needed = CLONE_PAGES + MIN(margin, pages_total() / 4);

    /* A copy needs page tables of its own. They are seldom full, so this allows for twice as many.
     */
    if (copied)
        needed += 2 * copied->space->resident_pages / HUGE_PAGES;
    return pressure_can_spare(needed);
}

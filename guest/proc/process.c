/* The table of processes and threads. */
#include "guest/kernel/cpu.h"
#include "guest/kernel/scheduler.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/mm/page.h"
#include "guest/mm/space.h"
#include "guest/proc/lifecycle.h"

#define PID_LIMIT 4194304

_Static_assert(sizeof(struct thread) + VECTOR_STATE_SIZE <= THREAD_BLOCK_SIZE - THREAD_STACK_SIZE,
               "a thread and its vector state fit above its stack");

struct list processes;

static size_t thread_total;
static void *spare_blocks = first_thread_block; /* linked through the far end of their stacks */

struct process *process_find(int pid)
{
    list_for_each (process, &processes, struct process, link)
        if (process->pid == pid)
            return process;
    return NULL;
}

struct thread *thread_find(int tid)
{
    list_for_each (process, &processes, struct process, link)
        list_for_each (thread, &process->threads, struct thread, sibling)
            if (thread->tid == tid)
                return thread;
    return NULL;
}

static struct process *process_create(int pid)
{
    struct process *process = kalloc(sizeof *process);
    process->pid = process->group = process->session = pid;
    process->start_ns = clock_now();
    capabilities_after_exec(&process->credentials);

    struct rlimit64 *limits = process->limits;
    for (size_t i = 0; i < RLIM_NLIMITS; i++)
        limits[i] = (struct rlimit64){RLIM64_INFINITY, RLIM64_INFINITY};
    limits[RLIMIT_STACK].rlim_cur = 8 * MIB;
    limits[RLIMIT_MEMLOCK] = (struct rlimit64){8 * MIB, 8 * MIB};
    limits[RLIMIT_CORE].rlim_cur = 0;
    limits[RLIMIT_NOFILE] = (struct rlimit64){16384, 65536};
    limits[RLIMIT_NPROC] = (struct rlimit64){32768, 32768};
    limits[RLIMIT_SIGPENDING] = (struct rlimit64){32768, 32768};
    limits[RLIMIT_NICE] = limits[RLIMIT_RTPRIO] = (struct rlimit64){0, 0};
    return process;
}

/* It answers questions about itself, and like any init it ignores signals. */
static struct process *stand_in_for_init(void)
{
    static struct process *init;
    init = init ?: process_create(INIT_PID);
    init->exiting = true;
    return init;
}

struct process *process_named(int id)
{
    if (id == INIT_PID)
        return stand_in_for_init();
    const struct thread *thread = id ? thread_find(id) : current;
    return thread ? thread->process : process_find(id);
}

struct thread *process_leader(const struct process *process)
{
    return list_first(&process->threads, struct thread, sibling);
}

static bool pid_is_taken(int pid)
{
    list_for_each (process, &processes, struct process, link)
        if (process->pid == pid || process->group == pid || process->session == pid)
            return true;
    return thread_find(pid);
}

int pid_allocate(void)
{
    static int last = INIT_PID;
    static bool wrapped;
    do {
        if (++last == PID_LIMIT) {
            last = FIRST_PID;
            wrapped = true;
        }
    } while (wrapped && pid_is_taken(last));
    return last;
}

struct thread *thread_create(struct process *process, int tid)
{
    char *block = spare_blocks ?: page_alloc_run(THREAD_BLOCK_SIZE / PAGE_SIZE);
    if (spare_blocks)
        spare_blocks = *(void **)block;
    struct thread *thread = (struct thread *)(block + THREAD_STACK_SIZE);
    *thread = (struct thread){.tid = tid, .process = process, .call = -1, .stack = block};
    if (current)
        screen_inherit(thread);

    list_append(&process->threads, &thread->sibling);
    process->thread_count++;
    thread_total++;
    return thread;
}

void thread_destroy(struct thread *thread)
{
    screen_release(thread);
    list_remove(&thread->process->threads, &thread->sibling);
    thread->process->thread_count--;
    thread_total--;
    *(void **)thread->stack = spare_blocks;
    spare_blocks = thread->stack;
}

size_t threads_alive(void)
{
    return thread_total;
}

struct process *process_create_first(void)
{
    struct process *process = process_create(pid_allocate());
    list_append(&processes, &process->link);

    struct thread *thread = thread_create(process, process->pid);
    cpu_adopt_first_thread(thread);
    scheduler_init(thread);
    return process;
}

size_t process_peak_pages(const struct process *process)
{
    return MAX(process->peak_pages, process->space ? process->space->peak_resident_pages : 0);
}

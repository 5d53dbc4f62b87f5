/* Starting vCPUs. None is started before there is a thread for it to run: see placement.c. */
#include "guest/kernel/vcpu.h"

#include "guest/drivers/platform.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/lock.h"
#include "guest/kernel/placement.h"
#include "guest/kernel/scheduler.h"
#include "guest/mm/heap.h"
#include "guest/mm/page.h"
#include "guest/proc/lifecycle.h"

VCPU_PRIVATE struct vcpu *this_vcpu;
VCPU_PRIVATE u32 this_vcpu_number;

struct vcpu *vcpus[VCPUS_MAX];
u64 vcpus_started;
bool vcpus_are_parallel;

static void add(struct vcpu *vcpu)
{
    vcpus[vcpus_lowest(vcpu->bit)] = vcpu;
    vcpus_started |= vcpu->bit;
}

/* Sets up the private page of the vCPU that calls it. */
static void become(struct vcpu *vcpu)
{
    this_vcpu = vcpu;
    this_vcpu_number = vcpus_lowest(vcpu->bit);
    cpu_init();
    platform_init();
}

void vcpu_init_first(void)
{
    static struct vcpu first = {.bit = 1};
    add(&first);
    become(&first);
}

/* It is in no list of threads, and never leaves the kernel. Its time is nobody's. */
static struct thread *create_idler(void)
{
    char *block = page_alloc_run(THREAD_BLOCK_SIZE / PAGE_SIZE);
    struct thread *idler = (struct thread *)(block + THREAD_STACK_SIZE);
    idler->stack = block;
    idler->process = process_named(INIT_PID);
    idler->state = THREAD_SLEEPING;
    idler->call = -1;
    cpu_make_kernel_thread(idler, scheduler_idle);
    return idler;
}

void vcpus_go_parallel(void)
{
    if (vcpus_are_parallel)
        return;

    this_vcpu->idler = create_idler();
    lock_acquire();
    clock_share();
    platform_listen();
    vcpus_are_parallel = true;
}

/* Where a further vCPU begins, on its idler's stack. */
_Noreturn static void run(struct vcpu *vcpu)
{
    become(vcpu);
    current = vcpu->idler;
    platform_listen();

    lock_acquire();
    placement_arrive();
    scheduler_idle();
}

void vcpu_start(unsigned number)
{
    struct vcpu *vcpu = kalloc(sizeof *vcpu);
    vcpu->bit = 1UL << number;
    vcpu->idler = create_idler();
    vcpu->thread = vcpu->idler;
    cpu_start(vcpu, number, run);

    /* It waits for the lock, so it cannot miss this. */
    add(vcpu);
}

u64 vcpus_running_process(const struct process *process)
{
    u64 found = 0;
    vcpus_for_each (vcpu, vcpus_started)
        if (vcpu->thread->state == THREAD_RUNNABLE && vcpu->thread->process == process)
            found |= vcpu->bit;
    return found;
}

u64 vcpus_running_space(const struct space *space)
{
    u64 found = 0;
    vcpus_for_each (vcpu, vcpus_started)
        if (vcpu->thread->state == THREAD_RUNNABLE && vcpu->thread->process->space == space)
            found |= vcpu->bit;
    return found;
}

/*
 * The threads that run vCPUs, and the one lock between them.
 *
 * A thread holds the machine's lock at all times, except while it is away: in the guest, or asleep.
 * So all of the monitor's state, the devices' included, has one user at a time. Only the guest's
 * RAM changes under a thread's hands.
 */
#pragma once

#include "vmm/machine.h"

/* Makes the caller the thread of the first vCPU, with the lock held. It comes before the jail. */
bool thread_begin_first(struct machine *machine, struct error *error);

/* Makes a thread that runs `body(cpu)`, which first calls thread_begin and never returns. */
bool thread_create(struct processor *cpu, void *(*body)(void *cpu), struct error *error);
void thread_begin(struct processor *cpu);

/* KVM_RUN, and ppoll. Both give up the lock meanwhile, and a kick ends both with EINTR. */
int thread_run_guest(struct processor *cpu);
int thread_sleep(struct processor *cpu, struct pollfd *watches, size_t count, uint64_t ns);

/* Has a thread that is away come back, and look at the machine again. */
void thread_kick(struct processor *cpu);

/* Makes sure that the thread is kicked by `deadline`. */
void thread_set_alarm(struct processor *cpu, uint64_t deadline, uint64_t now);

/* KVM's flag: while it is set, KVM_RUN returns at once. Every kick and every request sets it. */
static inline void thread_set_kicked(struct processor *cpu, bool kicked)
{
    __atomic_store_n(&cpu->vcpu.run->immediate_exit, kicked, __ATOMIC_RELAXED);
}

static inline bool thread_was_kicked(const struct processor *cpu)
{
    return __atomic_load_n(&cpu->vcpu.run->immediate_exit, __ATOMIC_RELAXED);
}

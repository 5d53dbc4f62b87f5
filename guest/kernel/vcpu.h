/*
 * The virtual CPUs. lock.h has the rules by which several of them share the kernel.
 *
 * Every vCPU sees a page of its own at the same address, so a variable that is declared
 * VCPU_PRIVATE exists once for each of them, at no cost. Such a variable starts as zero, and no
 * other vCPU can reach it. What the others need to see is in struct vcpu.
 *
 * A set of vCPUs is a u64, with a bit for each.
 */
#pragma once

#include "guest/kernel/boot.h"
#include "guest/kernel/registers.h"
#include "guest/proc/usage.h"

#define VCPUS_MAX 64

#define VCPU_PRIVATE __attribute__((section(".bss..private")))

struct vcpu {
    struct arch_vcpu arch;
    u64 bit;
    struct thread *thread; /* its `current` */
    struct thread *idler;  /* runs when no other thread can; NULL until vCPUs run in parallel */
    u64 running_since;     /* when its thread's CPU time was last charged */
    struct usage usage;    /* of all the threads that it has run */

    /* These are read without the lock. */
    bool in_application; /* or on its way there, with the lock released */
    bool is_summoned;    /* it is idle, and has been told that there is work */
    bool is_asleep;      /* it is idle, and only the monitor can wake it */
};

/* Both are private. A thread may be on another vCPU after any sleep. */
extern struct vcpu *this_vcpu;
extern u32 this_vcpu_number;

/* NULL for one that has not been started. */
extern struct vcpu *vcpus[VCPUS_MAX];
extern u64 vcpus_started;

/* False until a second vCPU is first needed. Up to then nothing is locked. */
extern bool vcpus_are_parallel;

static inline u64 vcpus_all(void)
{
    return UINT64_MAX >> (VCPUS_MAX - boot.cpus);
}

/* The number of the lowest in a set that is not empty. */
static inline unsigned vcpus_lowest(u64 set)
{
    return (unsigned)__builtin_ctzl(set);
}

/* Declares `vcpu`. All of the set must have been started. */
#define vcpus_for_each(vcpu, set)                                                                  \
    for (u64 vcpu##_left = (set); vcpu##_left; vcpu##_left &= vcpu##_left - 1)                     \
        for (struct vcpu * (vcpu) = vcpus[vcpus_lowest(vcpu##_left)]; (vcpu); (vcpu) = NULL)

/* The first thing that the kernel does. */
void vcpu_init_first(void);
/* Makes vcpus_are_parallel true, with the lock held by the caller. It may allocate. */
void vcpus_go_parallel(void);
/* It will run scheduler_idle. This allocates. */
void vcpu_start(unsigned number);

/* Those on which a thread of the process, or of any process with that address space, is current. */
struct space;
u64 vcpus_running_process(const struct process *process);
u64 vcpus_running_space(const struct space *space);

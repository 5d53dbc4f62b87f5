/* What a thread or a process has used. */
#pragma once

#include "guest/lib/types.h"

struct process;
struct thread;
struct vcpu;

struct usage {
    u64 cpu_ns;
    u64 user_ns; /* the part of that spent in the application */
    u64 faults;
    u64 sleeps, preemptions;
    u64 reads, writes, bytes_read, bytes_written;
};

/* Adds to a figure of the current thread, of its process and of its vCPU. */
#define USAGE_COUNT(figure, amount)                                                                \
    ({                                                                                             \
        u64 amount_ = (amount);                                                                    \
        current->usage.figure += amount_;                                                          \
        current->process->usage.figure += amount_;                                                 \
        this_vcpu->usage.figure += amount_;                                                        \
    })

/* These include the turns that are running. */
struct usage thread_usage(const struct thread *thread);
struct usage process_usage(const struct process *process);
struct usage vcpu_usage(const struct vcpu *vcpu);
/* Of every process that there has been. */
struct usage machine_usage(void);

void usage_add(struct usage *sum, const struct usage *more);
int rusage_to_user(uaddr address, const struct usage *usage, size_t peak_pages);

static inline u64 usage_system_ns(const struct usage *usage)
{
    return usage->cpu_ns - MIN(usage->user_ns, usage->cpu_ns);
}

/* One guest, whole: its VM, its devices, and what the monitor remembers about it. */
#pragma once

#include <pthread.h>
#include <time.h>

#include "boot/tree.h"
#include "devices/bus.h"
#include "guest/abi/machine.h"
#include "image/image.h"
#include "vmm/cpu.h"
#include "vmm/scratch.h"

/* The devices that every guest has, in their order on the bus. Those of the grants follow, and
 * then the scratch disk. */
enum {
    DEVICE_STDIO,
    DEVICE_STDERR,
    DEVICE_NOTES,
    DEVICE_ROOT,
    DEVICE_FIRST_GRANT
};

/* A vCPU and its thread. Its timer is the bus's. */
struct processor {
    struct machine *machine;
    unsigned number;
    struct vcpu vcpu;
    struct cpu_state *unused_state; /* as KVM made it; NULL for the first */
    pid_t thread;
    bool is_away;        /* it has given up the lock, and has not been kicked since */
    timer_t host_timer;  /* kicks the thread */
    uint64_t host_alarm; /* when it fires, on CLOCK_MONOTONIC; or TIMER_NEVER */
};

struct machine {
    struct vm vm;
    struct bus bus;
    struct image image;
    int streams[3]; /* the task's stdin, stdout and stderr */
    struct tree tree;
    struct scratch scratch;
    char *strings; /* what `tree` and the devices point into */

    /* For the run loop. Times are on CLOCK_MONOTONIC. */
    unsigned poll_doublings; /* of the time between looks at the descriptors that buffers wait on */
    uint64_t turn_deadline;  /* machine_turn returns by then; or TIMER_NEVER */
    bool crash_is_located;

    /* For the threads: see vmm/threads.h and vmm/cpus.c. */
    pthread_mutex_t lock;
    uint64_t made, parked; /* sets of vCPUs */
    bool stopped;          /* all but the first are to park */
    bool settling;         /* each is to park once it has written to its timer */
    struct processor cpus[MACHINE_CPUS_MAX];
    struct cpu_offer offer;

    /* For machine_shrink. */
    bool shrunk;
    uint8_t *shareable; /* a view of the file that the start of RAM was copied from, or NULL */

    /* For checkpoints. */
    bool resumable;
    uint32_t news;           /* RESUME_*: what the guest must be told before it runs */
    struct page_set written; /* what bus.ram.written points to, if it is set */
    const uint8_t *origin;   /* what the start of RAM held when it was loaded from a file */
    uint64_t origin_size;
};

/* Loads the kernel, hands the devices over, and leaves the vCPU at its first instruction. */
bool machine_boot(struct machine *machine, struct error *error);

/* Attaches the devices to the bus, with their rings from `address` on, and returns their end. */
uint64_t machine_hand_over(struct machine *machine, uint64_t address);

/* Whether a guest that a warm start is being made of has notified a device that is kept from it. */
bool machine_wants_its_task(const struct machine *machine);

/* For writing. NULL if it does not lie in RAM. */
struct machine_resume *machine_resume_page(struct machine *machine);

/* Gives the host back the memory that only made the start quick. For when the guest first idles. */
void machine_shrink(struct machine *machine);

static inline bool machine_is_running(const struct machine *machine)
{
    return machine->bus.outcome.kind == OUTCOME_RUNNING;
}

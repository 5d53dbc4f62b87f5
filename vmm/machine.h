/* One guest, whole: its VM, its devices, and what the monitor remembers about it. */
#pragma once

#include <time.h>

#include "boot/tree.h"
#include "devices/bus.h"
#include "guest/abi/machine.h"
#include "image/image.h"
#include "vmm/scratch.h"
#include "vmm/vm.h"

/* The devices that every guest has, in their order on the bus. Those of the grants follow, and
 * then the scratch disk. */
enum {
    DEVICE_STDIO,
    DEVICE_STDERR,
    DEVICE_NOTES,
    DEVICE_ROOT,
    DEVICE_FIRST_GRANT
};

struct machine {
    struct vm vm;
    struct bus bus;
    struct image image;
    struct tree tree;
    struct scratch scratch;
    char *strings; /* what `tree` and the devices point into */

    /* For the run loop. Times are on CLOCK_MONOTONIC. */
    timer_t host_timer;     /* takes the vCPU out of the guest */
    uint64_t host_alarm;    /* when it fires, or TIMER_NEVER */
    uint64_t poll_interval; /* between looks at the descriptors that buffers wait on */
    bool interrupted;       /* since the guest last wrote to the timer */
    uint64_t turn_deadline; /* machine_turn returns by then; or TIMER_NEVER */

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

/* For writing. NULL if it does not lie in RAM. */
struct machine_resume *machine_resume_page(struct machine *machine);

/* Gives the host back the memory that only made the start quick. For when the guest first idles. */
void machine_shrink(struct machine *machine);

static inline bool machine_is_running(const struct machine *machine)
{
    return machine->bus.outcome.kind == OUTCOME_RUNNING;
}

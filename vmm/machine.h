/* One guest, whole: what the monitor process holds. */
#pragma once

#include <time.h>

#include "boot/tree.h"
#include "devices/bus.h"
#include "image/image.h"
#include "vmm/vm.h"

/* The devices that every guest has, in their order on the bus. Those of the grants follow. */
enum {
    DEVICE_STDIO,
    DEVICE_STDERR,
    DEVICE_NOTES,
    DEVICE_ROOT,
    DEVICE_FIRST_GRANT
};

enum pause {
    PAUSE_ENDED,
    PAUSE_REQUEST, /* the channel is readable */
    PAUSE_READING, /* the guest has offered a buffer for stdin */
};

struct machine {
    struct vm vm;
    struct bus bus;
    struct image image;
    struct tree_task task;
    char *strings; /* what `task` and the devices point into */

    timer_t host_timer;  /* takes the vCPU out of the guest */
    uint64_t host_alarm; /* when it fires, or TIMER_NEVER */
    uint64_t poll_interval;
    bool reports_reading; /* machine_run returns PAUSE_READING, once */
};

/* Loads the kernel, hands the devices over, and leaves the vCPU at its first instruction. */
bool machine_boot(struct machine *machine, struct error *error);

/* Makes the timer and signal handlers that machine_run needs. It comes before the jail. */
bool machine_prepare_to_run(struct machine *machine, struct error *error);

/* Runs the guest until the monitor has something to do. */
enum pause machine_run(struct machine *machine);

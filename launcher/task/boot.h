/* All that the monitor is given. It gets descriptors that are already open, and no host path. */
#pragma once

#include "launcher/files/files.h"
#include "launcher/steps/trial.h"
#include "launcher/task/load.h"
#include "vmm/monitor.h"

struct boot_parts {
    const struct loaded_task *loaded;
    const struct files *files;
    struct throttle_limits throttle;
    struct monitor_checkpoints checkpoints;

    /* With a network grant. */
    int frames;
    const char *ca;

    int signals; /* the end of a pipe, or -1 */
    bool trace;
    bool terminal_input;
    struct console_size terminal;

    struct trial *trial; /* if not NULL, it gets a copy of what the monitor does */
};

/* Hands the task to a monitor that has been spawned. The descriptors stay the caller's. */
bool boot_guest(struct monitor *monitor, const struct boot_parts *parts, struct error *error);

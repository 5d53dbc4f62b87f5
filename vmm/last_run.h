/* The monitor's side of monitor_hand_over: a guest's last run, in which it only sends its files. */
#pragma once

#include "vmm/checkpoint/stepping.h"

enum last_run_state {
    LAST_RUN_NOT_DUE,
    LAST_RUN_AWAITED, /* the guest has halted, and the launcher has been told */
    LAST_RUN_BEGUN,
};

/* {0} at the start. */
struct last_run {
    enum last_run_state state;
};

/*
 * For a guest that no longer runs. Returns whether its files can still be had. If so the launcher
 * has been told, and the monitor should wait for its next request.
 */
bool last_run_is_awaited(struct last_run *last_run, struct machine *machine,
                         const struct stepping *stepping);

/* Cuts the guest off, and lets it run on. It ends the guest if there is nothing to wait for. */
void last_run_begin(struct last_run *last_run, struct machine *machine, struct stepping *stepping,
                    const struct monitor_handover *request);

/* What the launcher asks of a monitor whose guest has started (vmm/protocol.h). */
#pragma once

#include "vmm/checkpoint/stepping.h"
#include "vmm/last_run.h"
#include "vmm/machine.h"

enum request_result {
    REQUEST_SERVED,
    REQUEST_WAS_TO_STOP, /* or the launcher has gone */
};

/* Takes the one request that waits in the channel, and carries it out. */
enum request_result request_serve(struct machine *machine, struct stepping *stepping,
                                  struct last_run *last_run);

/*
 * The monitor's side of the messages of a start (vmm/protocol.h). Each function waits for its
 * message. If it fails, or the launcher says STOP instead, the outcome says so.
 */
#pragma once

#include "vmm/machine.h"
#include "vmm/task.h"

bool receive_description(struct machine *machine, struct monitor_task *task);

/* Receives the rest, and gives the machine its image, its devices and what its tree will say. */
bool receive_task(struct machine *machine, const struct monitor_task *task);

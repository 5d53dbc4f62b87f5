/*
 * The monitor's part of a checkpoint's file, from MONITOR_FILE_OFFSET on: a header, a snapshot, a
 * warm start's output, RAM, and the spill and scratch disks. Raw disks, inputs and volumes are
 * bindings, and are not in it. The launcher authenticates the file; here it is checked as a guest's
 * input would be.
 */
#pragma once

#include "vmm/checkpoint/snapshot.h"
#include "vmm/monitor.h"

/* `output` is what the guest has written to stdout and to stderr, or NULL. */
bool saved_write(struct machine *machine, int fd, const struct buffer output[2],
                 struct error *error);

/* Takes the place of machine_boot. `output` is NULL unless it is a warm start. */
bool saved_load(struct machine *machine, const struct monitor_checkpoints *checkpoints,
                struct buffer output[2], struct error *error);

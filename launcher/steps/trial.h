/*
 * The second boot that a warm start must pass.
 *
 * Every run from a warm start repeats what the program wrote before the cut. That is right for a
 * banner, and wrong for a random number or the date. So a guest that wrote anything is booted once
 * more, with fresh randomness and its clock set over a year ahead, and must write the same.
 *
 * That guest has none of the task's data or grants, and its output goes nowhere. It is held to what
 * the task has left of its limits.
 */
#pragma once

#include "base/buffer.h"
#include "policy/table.h"
#include "vmm/monitor.h"

/* What the first monitor was given. */
struct trial {
    struct monitor_task task;
    struct buffer strings;
};

/* `first` is what the first boot wrote. A signal to cordon ends the trial, which then fails. */
bool trial_check(struct trial *trial, const struct early_output *first, const struct limits *left,
                 struct error *error);

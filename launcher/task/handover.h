/*
 * The hand-over: the last part of a guest's life, in which it sends its outputs and volumes.
 *
 * It begins when the guest starts to send, as it does once its program has ended, or else when
 * something ends the task. From then on the guest has no standard streams and no network, and the
 * limits on time no longer apply. In their place it must keep sending.
 */
#pragma once

#include "launcher/files/files.h"
#include "launcher/task/limits.h"

/* Which state of a guest with checkpoints its files come from. */
enum handover_source {
    HANDOVER_FROM_PRESENT,
    HANDOVER_FROM_STEP_AFTER_CRASH, /* the present, unless the guest cannot run on from there */
    HANDOVER_FROM_STEP,
};

struct handover {
    struct life *life;
    struct monitor *monitor;
    struct task_clock *clock;
    struct files *files;

    /* What comes back if the task is cut short. A command may change these as the task goes on. */
    bool keeps_volumes;
    enum handover_source source;
    uint64_t step; /* if it is no longer kept, the present stands in for it */

    struct watch progress;
    uint64_t work; /* the export_work that has been credited */
    bool has_begun;
    struct watch tick;
    uint64_t patience_ns; /* what is left of it */
};

/* Comes as the guest starts. For a task with no output or volume it does nothing. */
void handover_prepare(struct handover *handover);

/* The guest has just taken, or gone back to, this checkpoint. */
void handover_note_checkpoint(struct handover *handover, uint64_t step);

/* If the task is cut short from now on, outputs and volumes come back as this step has them. */
void handover_secure(struct handover *handover, uint64_t step);

/* Once the task has ended: begins the hand-over if one is due. Returns whether it is under way. */
bool handover_begin(struct handover *handover);

/* Turns the loop until the guest is done, the patience is used up, or the flag is set. */
void handover_await(struct handover *handover, const bool *hurry);

/* What the guest was to send, given how the task has ended. */
enum files_due handover_due(const struct handover *handover);

/*
 * The bound on the hand-over. It trusts neither the guest nor the monitor to end it.
 *
 * The launcher has a store of patience, which drains as time passes and is refilled by what the
 * guest sends, up to the level at which it began. So a guest that ignores the request has a few
 * seconds, and one that dribbles has little more. One that keeps up the pace comes to the end of
 * its grants' sizes. The unpackers report what was sent, and cannot claim more than those sizes.
 *
 * While bytes wait for an unpacker, it is the host's disk that is slow. Patience then drains more
 * slowly, so that an honest task does not lose its files to that.
 */
#include "launcher/task/handover.h"

#include <unistd.h>

#define PATIENCE_NS (5 * NS_PER_SECOND)
#define TICK_NS     (100 * NS_PER_MS)

/* The export_work each second that keeps the patience level. Guests manage about 100 times this. */
#define PACE (16 * MIB)

#define SLOW_HOST_ALLOWANCE 24

/* A guest is charged for a transfer afterwards, and then stands still. No transfer is larger. */
#define THROTTLED_BURST (2 * MIB)

/* Under disk_rate each byte is charged when it is read from the spill, and when it is sent. */
static uint64_t time_for(const struct handover *handover, uint64_t work)
{
    uint64_t disk_rate = handover->clock->limits->disk_rate;
    uint64_t pace = disk_rate ? MIN(PACE, disk_rate / 4 + 1) : PACE;
    return MIN(work, GIB) * NS_PER_SECOND / pace;
}

static uint64_t full_patience(const struct handover *handover)
{
    return PATIENCE_NS + time_for(handover, THROTTLED_BURST);
}

static bool host_is_behind(const struct files *files)
{
    for (size_t i = 0; i < files->count; i++)
        if (unpacker_is_behind(&files->grants[i].unpacker))
            return true;
    return false;
}

/* A tick costs the same however late it comes, so a host that was suspended loses nothing. */
static void tick(void *context)
{
    struct handover *handover = context;
    uint64_t cost = host_is_behind(handover->files) ? TICK_NS / SLOW_HOST_ALLOWANCE : TICK_NS;
    handover->patience_ns -= MIN(cost, handover->patience_ns);
    if (handover->patience_ns > 0) {
        handover->tick.deadline = loop_now() + TICK_NS;
        return;
    }

    struct error error;
    error_set(&error, false, "the task began to send its files, and then stalled");
    life_fail(handover->life, &error);
}

static void start(struct handover *handover, const struct monitor_handover *request)
{
    handover->has_begun = true;
    monitor_hand_over(handover->monitor, request);
    limits_lift(handover->clock);

    handover->patience_ns = full_patience(handover);
    loop_watch(&handover->life->loop, &handover->tick, -1, 0, tick, handover);
    handover->tick.deadline = loop_now() + TICK_NS;
}

/* It reads once, so that a helper which writes part of a word cannot hold the launcher up. */
static void hear_progress(void *context)
{
    struct handover *handover = context;
    uint64_t work = 0;
    if (read(handover->progress.fd, &work, sizeof work) <= 0)
        return;
    work = MIN(work, handover->files->work_max - handover->work);
    handover->work += work;

    /* The guest has begun by itself, so it need not be asked for anything. */
    if (!handover->has_begun)
        start(handover, &(struct monitor_handover){0});

    if (handover->patience_ns > 0)
        handover->patience_ns =
            MIN(handover->patience_ns + time_for(handover, work), full_patience(handover));
}

void handover_prepare(struct handover *handover)
{
    if (handover->files->work_max > 0)
        loop_watch(&handover->life->loop, &handover->progress, handover->files->progress[0], POLLIN,
                   hear_progress, handover);
}

void handover_note_checkpoint(struct handover *handover, uint64_t step)
{
    if (handover->source == HANDOVER_FROM_STEP)
        return;
    handover->source = HANDOVER_FROM_STEP_AFTER_CRASH;
    handover->step = step;
}

/* A bit for each output and volume, in the order of their devices. */
static uint64_t wanted_trees(const struct handover *handover, enum files_due due)
{
    uint64_t wanted = 0;
    size_t number = 0;
    for (size_t i = 0; i < handover->files->count; i++) {
        const struct file_grant *file = &handover->files->grants[i];
        if (!file->unpacker.exists)
            continue;
        if (files_is_due(file, due))
            wanted |= 1ULL << number;
        number++;
    }
    return wanted;
}

void handover_secure(struct handover *handover, uint64_t step)
{
    handover->keeps_volumes = true;
    handover->source = HANDOVER_FROM_STEP;
    handover->step = step;

    if (wanted_trees(handover, FILES_DUE_ALL) != 0)
        monitor_ask(handover->monitor, MONITOR_PROTECT, step, -1);
}

static bool should_roll_back(const struct handover *handover)
{
    const struct monitor *monitor = handover->monitor;
    if (handover->source != HANDOVER_FROM_STEP_AFTER_CRASH)
        return handover->source == HANDOVER_FROM_STEP;

    /* An older kernel powers off when it runs out of memory, and sends nothing. */
    uint32_t kind = monitor->answer.outcome.kind;
    return kind == OUTCOME_CRASHED ||
           (kind == OUTCOME_OUT_OF_MEMORY && monitor->heard[MESSAGE_HALTED]);
}

static enum files_due due_if_possible(const struct handover *handover)
{
    if (handover->keeps_volumes || ending_is_programs_own(&handover->life->ending))
        return FILES_DUE_ALL;
    return FILES_DUE_OUTPUTS;
}

bool handover_begin(struct handover *handover)
{
    if (!handover->life->booted || handover->monitor->heard[MESSAGE_ENDED])
        return false;
    uint64_t wanted = wanted_trees(handover, due_if_possible(handover));
    if (wanted == 0)
        return false;

    if (!handover->has_begun)
        start(handover,
              &(struct monitor_handover){wanted, should_roll_back(handover), handover->step});
    return true;
}

void handover_await(struct handover *handover, const bool *hurry)
{
    while (!handover->monitor->heard[MESSAGE_ENDED] && handover->patience_ns > 0 && !*hurry)
        loop_turn(&handover->life->loop);
}

enum files_due handover_due(const struct handover *handover)
{
    /* With these endings there was no guest to ask, and the ending's own message says why. */
    enum ended_by by = handover->life->ending.by;
    if (by == ENDED_BY_MISSING || by == ENDED_BY_CANNOT_RUN)
        return FILES_DUE_NONE;
    if (by == ENDED_BY_FAILURE && !handover->has_begun)
        return FILES_DUE_NONE;

    return due_if_possible(handover);
}

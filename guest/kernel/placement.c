/*
 * There is one run queue, from which any vCPU takes the first thread that it may run. This file
 * sees that some vCPU comes to look.
 *
 * It does so only when the lock is about to be released. By then a thread that woke another and
 * went to sleep has handed over its own vCPU, and nobody has been disturbed. Each thread that is
 * still queued is matched with an idle vCPU, which is summoned, or failing that with one that has
 * yet to be started. A thread that is left over waits for a busy vCPU's turn to end.
 *
 * To wake a vCPU takes the host some 50 µs. So while others are busy, one idle vCPU watches for a
 * summons for a moment before it sleeps.
 *
 * Only one vCPU at a time, the timekeeper, sets its alarm for the timers. An idle one is preferred,
 * since it has no program to interrupt.
 */
#include "guest/kernel/placement.h"

#include "guest/drivers/platform.h"
#include "guest/kernel/lock.h"
#include "guest/kernel/scheduler.h"
#include "guest/kernel/spin.h"
#include "guest/kernel/vcpu.h"

#define WATCH_MICROSECONDS 100

static u64 resting;  /* in placement_rest, or started and yet to arrive */
static u64 summoned; /* those of them that will look at the queue */
static u64 watcher;  /* the last to have begun its rest by watching, until it is summoned */

static bool has_changed;
static u64 wanted;       /* the vCPUs for which threads that were left over wait */
static u64 taking_turns; /* busy ones that will be interrupted for the queue's sake */

static u64 timekeeper;
static u64 kept_deadline; /* by when it will look at the timers */

void placement_note_change(void)
{
    has_changed = true;
}

static u64 awake_watcher(void)
{
    return watcher && !shared_load(&vcpus[vcpus_lowest(watcher)]->is_asleep) ? watcher : 0;
}

/* The one of `choice` that will have the thread running soonest. */
static u64 choose(u64 choice, const struct thread *thread)
{
    /* Where it last ran, its page tables may still be loaded. */
    u64 last = thread->vcpu ? thread->vcpu->bit : 0;

    /* The monitor serves devices soonest while vCPU 0 sleeps. */
    const u64 preferences[] = {summoned, awake_watcher(), last, resting & ~1UL, resting};
    for (size_t i = 0; i < ARRAY_COUNT(preferences); i++)
        if (choice & preferences[i])
            return 1UL << vcpus_lowest(choice & preferences[i]);
    return 1UL << vcpus_lowest(choice);
}

static void summon(u64 set)
{
    summoned |= set;
    watcher &= ~set;

    vcpus_for_each (vcpu, set & vcpus_started) {
        shared_store(&vcpu->is_summoned, true);
        /* Guard: summons-wakes */
        if (shared_load(&vcpu->is_asleep))
            vcpus_wake_soon(vcpu->bit);
    }

    for (u64 fresh = set & ~vcpus_started; fresh; fresh &= fresh - 1)
        vcpu_start(vcpus_lowest(fresh));
    resting |= set;
}

static void ask_to_take_turns(u64 set)
{
    set &= ~(taking_turns | resting | this_vcpu->bit);
    taking_turns |= set;
    vcpus_wake_soon(set);
}

static void match(const struct list *queue)
{
    u64 idle = resting | (vcpus_all() & ~vcpus_started);
    u64 matched = 0;
    u64 elsewhere = 0; /* wanted by threads that may not run here */
    wanted = 0;

    list_for_each (thread, queue, struct thread, run_link) {
        u64 allowed = scheduler_vcpus_for(thread);
        if (allowed & idle & ~matched) {
            matched |= choose(allowed & idle & ~matched, thread);
            continue;
        }

        wanted |= allowed;
        if (!(allowed & this_vcpu->bit))
            elsewhere |= allowed;

        /* No idle vCPU is left, and placement_spread_turns will bring all the busy ones. */
        if (allowed == vcpus_all())
            break;
    }

    summon(matched & ~summoned);
    ask_to_take_turns(elsewhere);
}

bool placement_share(const struct list *queue)
{
    if (has_changed) {
        has_changed = false;
        match(queue);
    }

    u64 self = this_vcpu->bit;
    taking_turns = (taking_turns & ~self) | (wanted & self);
    return wanted & self;
}

void placement_spread_turns(void)
{
    ask_to_take_turns(wanted);
}

static u64 keep_time(u64 trusted)
{
    u64 next = timers_next();
    if (timekeeper & trusted & ~this_vcpu->bit && kept_deadline <= next)
        return NEVER;

    timekeeper = this_vcpu->bit;
    kept_deadline = next;
    return next;
}

u64 placement_timer_duty(void)
{
    return keep_time(vcpus_started);
}

static bool is_disturbed(void)
{
    return shared_load(&this_vcpu->is_summoned) || interrupt_pending;
}

/* Without the lock. `duration` may be NEVER. */
static void await_summons(bool watches, u64 duration)
{
    if (watches) {
        u64 microseconds = MIN(WATCH_MICROSECONDS, duration / NS_PER_US);
        struct spin spin = spin_start();
        while (!is_disturbed() && spin_within(&spin, microseconds))
            continue;
        if (duration != NEVER)
            duration -= microseconds * NS_PER_US;
    }
    if (is_disturbed() || duration < NS_PER_US)
        return;

    shared_store(&this_vcpu->is_asleep, true);
    if (!is_disturbed())
        platform_sleep(duration);
    shared_store(&this_vcpu->is_asleep, false);
}

void placement_rest(void)
{
    u64 deadline = keep_time(resting & ~summoned);
    u64 duration = deadline == NEVER ? NEVER : time_until(deadline);

    /* Only a busy vCPU can send a summons. */
    bool watches = !awake_watcher() && !placement_is_alone();
    if (watches)
        watcher = this_vcpu->bit;
    resting |= this_vcpu->bit;

    lock_release();
    await_summons(watches, duration);
    lock_acquire();
    placement_arrive();
}

void placement_arrive(void)
{
    u64 others = ~this_vcpu->bit;
    resting &= others;
    summoned &= others;
    watcher &= others;
    shared_store(&this_vcpu->is_summoned, false);
    has_changed = true;
}

bool placement_is_alone(void)
{
    return (vcpus_started & ~resting) == this_vcpu->bit && !summoned;
}

/*
 * The kernel lock, and the other ways in which one vCPU waits for another. lock.h has the rules.
 *
 * A waiter spins for a short while, and then sleeps in the monitor until the holder wakes it. The
 * monitor remembers a wake-up that comes early. So each sleep here has the same three steps: say
 * that you will sleep, look once more, sleep. The waker changes what is looked at, and then looks
 * for sleepers. All of these accesses are sequentially consistent, so one side sees the other.
 *
 * The lock goes to whoever asks while it is free, and not to the next in a queue, which the host
 * may not be running. That alone would let a thread that makes calls without pause keep it for
 * ever. So one waiter at a time may claim the next turn, for as long as it spins.
 */
#include "guest/kernel/lock.h"

#include "guest/drivers/platform.h"
#include "guest/kernel/cpu.h"
#include "guest/kernel/resume.h"
#include "guest/kernel/spin.h"
#include "guest/kernel/vcpu.h"

/* In microseconds. To sleep and be woken costs the two vCPUs about 100 between them under PVM. */
#define CLAIM_AFTER  10
#define WAITER_SPIN  40
#define CLAIMED_SPIN 200
#define RECALL_SPIN  200

/*
 * Each look at the lock takes its cache line from the holder, and each change of holder moves much
 * more. So a waiter looks less and less often, and busy vCPUs take turns in runs of calls.
 */
#define PAUSES_MAX 64

#define HELD    1U
#define CLAIMED 2U

static struct {
    u32 state;
    u64 sleepers;
    u64 roused;        /* sleepers that have been woken, and have yet to notice */
    u64 dozing_holder; /* in lock_await */
} lock __attribute__((aligned(CPU_CACHE_LINE)));

static VCPU_PRIVATE u64 to_wake;

static bool change_state(u32 from, u32 to)
{
    return __atomic_compare_exchange_n(&lock.state, &from, to, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

/* Reads first, so that waiters can share the cache line. */
static bool change_state_if(u32 from, u32 to)
{
    return shared_load(&lock.state) == from && change_state(from, to);
}

/* True with the lock held. False with the claim given up, at a moment when another held it. */
static bool spin_with_claim(void)
{
    for (struct spin spin = spin_start();;) {
        if (change_state_if(CLAIMED, HELD))
            return true;
        if (!spin_within(&spin, CLAIMED_SPIN) && change_state(HELD | CLAIMED, HELD))
            return false;
    }
}

static bool spin_for_lock(void)
{
    unsigned pauses = 1;
    for (struct spin spin = spin_start(); spin_within(&spin, WAITER_SPIN);) {
        if (change_state_if(0, HELD))
            return true;
        if (!spin_within(&spin, CLAIM_AFTER) && change_state_if(HELD, HELD | CLAIMED))
            return spin_with_claim();

        for (unsigned i = 0; i < pauses; i++)
            cpu_pause();
        pauses = MIN(2 * pauses, PAUSES_MAX);
    }
    return false;
}

/* It may be waiting for this vCPU to leave the application, or for an event that only vCPU 0 gets.
 */
static void rouse_holder(void)
{
    /* Guard: holder-is-roused */
    if (shared_load(&lock.dozing_holder))
        platform_wake(__atomic_exchange_n(&lock.dozing_holder, 0, __ATOMIC_SEQ_CST));
}

static void sleep_for_lock(void)
{
    u64 self = this_vcpu->bit;
    shared_clear(&lock.roused, self);
    shared_set(&lock.sleepers, self);
    if (shared_load(&lock.state))
        platform_doze();
    shared_clear(&lock.sleepers, self);
}

static void wait_for_lock(void)
{
    for (;;) {
        rouse_holder();
        if (spin_for_lock())
            return;
        sleep_for_lock();
    }
}

void lock_acquire(void)
{
    /* Guard: lock-excludes */
    if (!change_state(0, HELD))
        wait_for_lock();
    resume_check_at_rest();
}

/*
 * One sleeper is woken at a time, and wakes the next when it releases the lock in turn. They are
 * taken in a circle, so that none is passed over for ever.
 */
static u64 choose_sleeper(void)
{
    u64 sleepers = shared_load(&lock.sleepers);
    if (!sleepers || sleepers & shared_load(&lock.roused))
        return 0;

    static unsigned last;
    u64 later = sleepers & ~1UL << shared_load(&last);
    unsigned chosen = vcpus_lowest(later ? later : sleepers);
    shared_store(&last, chosen);
    shared_set(&lock.roused, 1UL << chosen);
    return 1UL << chosen;
}

void lock_release(void)
{
    u64 set = to_wake;
    to_wake = 0;

    /* Whoever has a claim is awake, and will see to the sleepers. */
    bool is_claimed = __atomic_sub_fetch(&lock.state, HELD, __ATOMIC_SEQ_CST);
    if (!is_claimed)
        set |= choose_sleeper();
    platform_wake(set);
}

void vcpus_wake_soon(u64 set)
{
    to_wake |= set;
}

void lock_await(bool (*has_happened)(const void *subject), const void *subject)
{
    while (!has_happened(subject)) {
        shared_store(&lock.dozing_holder, this_vcpu->bit);
        if (!has_happened(subject))
            platform_doze();
        shared_store(&lock.dozing_holder, 0);
    }
}

static u64 in_application(u64 set)
{
    vcpus_for_each (vcpu, set)
        if (!shared_load(&vcpu->in_application))
            set &= ~vcpu->bit;
    return set;
}

static bool have_left_application(const void *set)
{
    return !in_application(*(const u64 *)set);
}

void vcpus_recall(u64 set)
{
    set = in_application(set & vcpus_started);
    if (!set)
        return;

    platform_wake(set);
    struct spin spin = spin_start();
    while (in_application(set) && spin_within(&spin, RECALL_SPIN))
        continue;
    lock_await(have_left_application, &set);
}

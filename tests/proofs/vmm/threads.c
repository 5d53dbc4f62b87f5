/* The lock and the signals, as one thread sees them. */
#include "tests/proofs/models/clock.h"
#include "tests/proofs/models/kvm.h"
#include "tests/proofs/models/monitor.h"
#include "tests/proofs/models/signals.h"

/* The C library makes the thread and the timer. */
#define pthread_attr_init(attributes)            (void)(attributes)
#define pthread_attr_setstack(attributes, at, n) REQUIRE(is_writable(at, n))
#define pthread_create(thread, with, body, cpu)  ANY(int)
#define timer_create(clock, event, timer)        any_status()
#define timer_settime(timer, flags, setting, to) (void)(setting)

#include "vmm/threads.c"

static struct kvm_run run;
static bool holds_lock;

int pthread_mutex_lock(pthread_mutex_t *lock)
{
    CLAIM(!holds_lock, "the lock is not taken twice");
    holds_lock = true;
    let_guest_act();
    return 0;
}

int pthread_mutex_unlock(pthread_mutex_t *lock)
{
    CLAIM(holds_lock, "only its holder gives it up");
    holds_lock = false;
    return 0;
}

static void see_request(unsigned long request, void *argument)
{
    CLAIM(!holds_lock, "the guest does not run under the lock");
}

int ppoll(struct pollfd *watches, nfds_t count, const struct timespec *timeout, const sigset_t *set)
{
    REQUIRE(is_writable(watches, count * sizeof *watches));
    on_signal(KICK_SIGNAL);
    return ANY(int);
}

long syscall(long number, ...)
{
    return ANY(int);
}

int mallopt(int name, int value)
{
    return 1;
}

void *xmap_stack(size_t size)
{
    return any_bytes(size);
}

/*
 * A thread holds the lock whenever it is back in the monitor's own code.
 *
 * Without: `thread_run_guest: come_back(cpu);`
 */
void prove_lock(void)
{
    make_any_machine();
    struct processor *cpu = &machine.cpus[1];
    machine.cpus[0].vcpu.run = &run;
    cpu->vcpu.run = &run;

    thread_create(cpu, NULL, &error);
    thread_begin(cpu);
    thread_set_alarm(cpu, ANY(uint64_t), ANY(uint64_t));
    if (any_bool())
        thread_run_guest(cpu);
    else
        thread_sleep(cpu, NULL, 0, ANY(uint64_t));

    CLAIM(holds_lock && !cpu->is_away, "the thread is back, with the lock");
}

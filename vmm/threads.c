/*
 * Only a signal gets a thread back from the guest, so signals are how threads reach each other too:
 *
 *   KICK_SIGNAL      to one thread, from its own timer or from another thread
 *   REQUEST_SIGNAL   from the launcher. Only the first thread lets it through.
 *   SIGALRM          cuts a blocked stream short. A thread lets it through only while it uses one.
 *
 * No kick is lost. One that comes just before KVM_RUN leaves KVM's flag set, and one that comes
 * just before ppoll is blocked until ppoll has begun.
 */
#include "vmm/threads.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "vmm/protocol.h"

#define KICK_SIGNAL SIGUSR1
#define STACK_SIZE  MIB

static _Thread_local struct processor *own_cpu;

static void on_signal(int signal)
{
    (void)signal;
    thread_set_kicked(own_cpu, true);
}

/* Only job control and our own signals get through: the launcher decides what Ctrl-C means. */
static bool set_up_signals(void)
{
    /* Without SA_RESTART, so that a signal also ends a read or write that has blocked. */
    static const int handled[] = {KICK_SIGNAL, REQUEST_SIGNAL, SIGALRM};
    const struct sigaction action = {.sa_handler = on_signal};
    for (size_t i = 0; i < ARRAY_COUNT(handled); i++)
        if (sigaction(handled[i], &action, NULL) != 0)
            return false;

    static const int let_through[] = {KICK_SIGNAL, REQUEST_SIGNAL, SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < ARRAY_COUNT(let_through); i++)
        sigdelset(&blocked, let_through[i]);
    return sigprocmask(SIG_SETMASK, &blocked, NULL) == 0;
}

void thread_kick(struct processor *cpu)
{
    /* So however many ask, a thread gets one signal for each time that it goes away. */
    if (!cpu->is_away)
        return;
    cpu->is_away = false;

    /* The first thread has the id of the process. */
    thread_set_kicked(cpu, true);
    syscall(SYS_tgkill, cpu->machine->cpus[0].thread, cpu->thread, KICK_SIGNAL);
}

static void go_away(struct processor *cpu)
{
    /* A vCPU whose interrupt is masked finds its event when it next writes to its timer. */
    struct machine *machine = cpu->machine;
    FOR_EACH_CPU (number, machine->bus.raised)
        if (machine->bus.timers[number].unmasked)
            thread_kick(&machine->cpus[number]);
    machine->bus.raised = 0;

    cpu->is_away = true;
    pthread_mutex_unlock(&machine->lock);
}

static void come_back(struct processor *cpu)
{
    pthread_mutex_lock(&cpu->machine->lock);
    cpu->is_away = false;
}

int thread_run_guest(struct processor *cpu)
{
    go_away(cpu);
    int result = ioctl(cpu->vcpu.fd, KVM_RUN, 0);
    come_back(cpu);
    return result;
}

int thread_sleep(struct processor *cpu, struct pollfd *watches, size_t count, uint64_t ns)
{
    struct timespec timeout = timespec_from_ns(ns);
    if (cpu->machine->made == FIRST_CPU || ns == 0)
        return ppoll(watches, count, &timeout, NULL);

    sigset_t usual = signal_mask(SIG_BLOCK, KICK_SIGNAL);
    go_away(cpu);
    int ready = ppoll(watches, count, &timeout, &usual);
    come_back(cpu);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return ready;
}

void thread_set_alarm(struct processor *cpu, uint64_t deadline, uint64_t now)
{
    if (cpu->host_alarm <= now)
        cpu->host_alarm = TIMER_NEVER;

    /* An alarm that comes too early is left to fire: that is cheaper than moving it every time. */
    if (deadline >= cpu->host_alarm)
        return;

    cpu->host_alarm = deadline;
    struct itimerspec setting = {.it_value = timespec_from_ns(deadline)};
    timer_settime(cpu->host_timer, TIMER_ABSTIME, &setting, NULL);
}

void thread_begin(struct processor *cpu)
{
    come_back(cpu);
    own_cpu = cpu;
    cpu->thread = (pid_t)syscall(SYS_gettid);
    cpu->host_alarm = TIMER_NEVER;

    struct sigevent kick = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = KICK_SIGNAL};
    kick._sigev_un._tid = cpu->thread;
    if (timer_create(CLOCK_MONOTONIC, &kick, &cpu->host_timer) != 0)
        outcome_explain(&cpu->machine->bus.outcome, OUTCOME_FAILED,
                        "cannot create the guest's timer: %s", strerror(errno));
}

bool thread_begin_first(struct machine *machine, struct error *error)
{
    struct processor *first = &machine->cpus[0];
    first->machine = machine;
    machine->made = FIRST_CPU;
    pthread_mutex_init(&machine->lock, NULL);

    thread_begin(first);
    thread_set_kicked(first, true); /* a request may have come before the handler */

    if (!set_up_signals())
        return fail_errno(error, "cannot set up the monitor's signals");
    return machine_is_running(machine);
}

bool thread_create(struct processor *cpu, void *(*body)(void *cpu), struct error *error)
{
    /*
     * The C library would make a stack, and a heap for each thread, with calls that the jail lacks.
     */
    mallopt(M_ARENA_MAX, 1);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, xmap_stack(STACK_SIZE), STACK_SIZE);

    /* The new thread inherits the mask. */
    pthread_t thread;
    sigset_t usual = signal_mask(SIG_BLOCK, REQUEST_SIGNAL);
    int cause = pthread_create(&thread, &attributes, body, cpu);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);

    if (cause != 0)
        return fail(error,
                    "cannot make a thread for a vCPU (%s): lower limits.cpus, or raise the limit "
                    "on processes (`ulimit -u`, or the cgroup's pids.max)",
                    strerror(cause));
    return true;
}

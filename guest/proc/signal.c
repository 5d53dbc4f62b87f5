/* Queueing signals, and acting on them. */
#include "guest/kernel/cpu.h"
#include "guest/mm/heap.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"
#include "guest/proc/ptrace.h"

#define BIT(signal) (1UL << ((signal)-1))

#define STOP_SIGNALS       (BIT(SIGSTOP) | BIT(SIGTSTP) | BIT(SIGTTIN) | BIT(SIGTTOU))
#define IGNORED_BY_DEFAULT (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGURG) | BIT(SIGWINCH))
#define FAULT_SIGNALS                                                                              \
    (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGFPE) | BIT(SIGSYS))

struct queued_signal {
    struct link link;
    siginfo_t info;
};

struct wait_queue signal_arrivals;

static size_t queued_total;

static int lowest_signal(u64 set)
{
    return __builtin_ctzl(set) + 1;
}

static uaddr handler_of(const struct process *process, int signal)
{
    return process->actions[signal - 1].handler;
}

bool signal_is_ignored(const struct process *process, int signal)
{
    uaddr handler = handler_of(process, signal);
    return handler == HANDLER_IGNORE ||
           (handler == HANDLER_DEFAULT && BIT(signal) & IGNORED_BY_DEFAULT);
}

bool signal_is_shunned(int signal)
{
    return current->blocked & BIT(signal) || handler_of(current->process, signal) == HANDLER_IGNORE;
}

void signal_reset_handlers(struct process *process)
{
    for (size_t i = 0; i < SIGNAL_COUNT; i++) {
        bool ignored = process->actions[i].handler == HANDLER_IGNORE;
        process->actions[i] = (struct signal_action){.handler = ignored};
    }
}

static void unqueue(struct signal_queue *queue, struct queued_signal *entry)
{
    list_remove(&queue->entries, &entry->link);
    kfree(entry);
    queued_total--;
}

void signal_discard(struct signal_queue *queue, u64 set)
{
    list_for_each (entry, &queue->entries, struct queued_signal, link)
        if (set & BIT(entry->info.si_signo))
            unqueue(queue, entry);
    queue->set &= ~set;
}

void signal_discard_everywhere(struct process *process, u64 set)
{
    signal_discard(&process->signals, set);
    list_for_each (thread, &process->threads, struct thread, sibling)
        signal_discard(&thread->signals, set);
}

siginfo_t *signal_from_timer(struct signal_queue *queue, int timer)
{
    list_for_each (entry, &queue->entries, struct queued_signal, link)
        if (entry->info.si_code == SI_TIMER && entry->info.si_tid == timer)
            return &entry->info;
    return NULL;
}

static bool take_from(struct signal_queue *queue, u64 set, siginfo_t *info)
{
    set &= queue->set;
    if (!set)
        return false;
    int signal = lowest_signal(set & FAULT_SIGNALS ?: set);
    bool taken = false;
    list_for_each (entry, &queue->entries, struct queued_signal, link) {
        if (entry->info.si_signo != signal)
            continue;
        if (taken)
            return true;
        *info = entry->info;
        unqueue(queue, entry);
        taken = true;
    }
    queue->set &= ~BIT(signal);
    return taken;
}

bool signal_take(u64 set, siginfo_t *info)
{
    return take_from(&current->signals, set, info) ||
           take_from(&current->process->signals, set, info);
}

u64 signals_queued(void)
{
    return current->signals.set | current->process->signals.set;
}

/* The first thread that would take one of `set`: the main thread, if it can. */
static struct thread *find_taker(const struct process *process, u64 set)
{
    list_for_each (thread, &process->threads, struct thread, sibling)
        if (set & ~thread->blocked)
            return thread;
    return NULL;
}

int signal_send(struct process *process, struct thread *thread, const siginfo_t *info)
{
    int signal = info->si_signo;
    if (process->exiting)
        return 0;
    if (signal == SIGKILL) {
        process_kill(process, SIGKILL);
        return 0;
    }
    if (signal == SIGCONT) {
        signal_discard_everywhere(process, STOP_SIGNALS);
        process_continue(process);
    } else if (BIT(signal) & STOP_SIGNALS) {
        signal_discard_everywhere(process, BIT(SIGCONT));
    }

    struct signal_queue *queue = thread ? &thread->signals : &process->signals;
    const struct thread *addressee = thread ? thread : process_leader(process);
    bool may_be_wanted = addressee->blocked & BIT(signal) || addressee->tracee;
    if (!may_be_wanted && signal_is_ignored(process, signal))
        return 0;
    if (signal < SIGRTMIN && queue->set & BIT(signal))
        return 0;
    if (signal >= SIGRTMIN && queued_total >= process->limits[RLIMIT_SIGPENDING].rlim_cur)
        return -EAGAIN;

    struct queued_signal *entry = kalloc(sizeof *entry);
    entry->info = *info;
    list_append(&queue->entries, &entry->link);
    queue->set |= BIT(signal);
    queued_total++;
    struct thread *taker = thread ?: find_taker(process, BIT(signal));
    if (taker && !(taker->blocked & BIT(signal)))
        thread_wake(taker);
    wake_all(&signal_arrivals, 0);
    return 0;
}

void signal_self(int signal)
{
    siginfo_t info = signal_info_from_current(signal, SI_USER);
    signal_send(current->process, current, &info);
}

siginfo_t signal_info_from_current(int signal, int code)
{
    siginfo_t info = {.si_signo = signal, .si_code = code};
    info.si_pid = current->process->pid;
    info.si_uid = current->process->credentials.user.real;
    return info;
}

void signal_process(struct process *process, int signal)
{
    signal_send(process, NULL, &(siginfo_t){.si_signo = signal, .si_code = SI_KERNEL});
}

void signal_group(int group, int signal)
{
    list_for_each (process, &processes, struct process, link)
        if (process->group == group)
            signal_process(process, signal);
}

void signal_force(const siginfo_t *info)
{
    int signal = info->si_signo;
    if (signal_is_shunned(signal)) {
        current->process->actions[signal - 1].handler = HANDLER_DEFAULT;
        current->blocked &= ~BIT(signal);
    }
    signal_send(current->process, current, info);
}

void signal_fault(int signal, int code, uaddr address)
{
    siginfo_t info = {.si_signo = signal, .si_code = code};
    info.si_addr = (void *)address;
    signal_force(&info);
}

void signal_set_blocked(u64 blocked)
{
    /* This thread may have been the one woken for a signal that it is now turning away. */
    u64 passed_on = current->process->signals.set & blocked & ~current->blocked;
    current->blocked = blocked & ~SIGNALS_UNBLOCKABLE;
    for (; passed_on; passed_on &= passed_on - 1) {
        struct thread *taker = find_taker(current->process, BIT(lowest_signal(passed_on)));
        if (taker)
            thread_wake(taker);
    }
}

int signal_mask_for_call(uaddr mask, size_t size)
{
    u64 blocked;
    if (!mask)
        return 0;
    if (size != sizeof blocked)
        return -EINVAL;
    if (copy_from_user(&blocked, mask, size))
        return -EFAULT;
    current->saved_blocked = current->blocked;
    current->restore_blocked = true;
    signal_set_blocked(blocked);
    return 0;
}

void signal_restore_mask(void)
{
    if (current->restore_blocked)
        signal_set_blocked(current->saved_blocked);
    current->restore_blocked = false;
}

/* Deals with a signal that runs no handler and ends nothing. False if it is not one of those. */
static bool act_quietly(int signal)
{
    struct process *process = current->process;
    if (signal_is_ignored(process, signal))
        return true;
    if (!(BIT(signal) & STOP_SIGNALS) || handler_of(process, signal) != HANDLER_DEFAULT)
        return false;

    /* No shell is left to continue an orphaned group. */
    if (signal == SIGSTOP || !group_is_orphaned(process->group))
        process_stop(process, signal);
    return true;
}

static u64 signals_ready(void)
{
    return signals_queued() & ~current->blocked;
}

bool signal_interrupts(void)
{
    /* A tracer sees every signal, with the registers as they are outside the call. */
    if (current->tracee)
        return current->doomed || signals_ready() || ptrace_wants_stop();

    while (!current->doomed && signals_ready()) {
        int signal = lowest_signal(signals_ready());
        if (!act_quietly(signal))
            return true;

        siginfo_t info;
        signal_take(BIT(signal), &info);
    }
    return current->doomed;
}

/* Settles a system call that a signal has cut short. `handler` is NULL if none is to run. */
static void resolve_interrupted_call(const struct signal_action *handler)
{
    if (current->call < 0)
        return;

    long result = cpu_call_result(current);
    if (result == -ERESTARTSYS)
        cpu_resolve_interrupted_call(!handler || handler->flags & SA_RESTART);
    else if (result == -ERESTARTNOHAND)
        cpu_resolve_interrupted_call(!handler);

    current->call_is_repeated = result == -ERESTARTNOHAND && !handler;
    current->call = -1;
}

static void run_handler(const siginfo_t *info)
{
    int signal = info->si_signo;
    struct signal_action *action = &current->process->actions[signal - 1];
    resolve_interrupted_call(action);
    current->call_is_repeated = false;

    u64 old_blocked = current->restore_blocked ? current->saved_blocked : current->blocked;
    if (!cpu_enter_handler(action, info, old_blocked)) {
        if (signal == SIGSEGV)
            action->handler = HANDLER_DEFAULT;
        signal_fault(SIGSEGV, SI_KERNEL, 0);
        return;
    }
    current->restore_blocked = false;
    signal_set_blocked(current->blocked | action->mask |
                       (action->flags & SA_NODEFER ? 0 : BIT(signal)));
    if (action->flags & SA_RESETHAND)
        action->handler = HANDLER_DEFAULT;
    ptrace_on_handler();
}

static void deliver_one(void)
{
    /* A fault goes first, so that its handler sees the registers of the code that faulted. */
    u64 faults = current->signals.set & signals_ready() & FAULT_SIGNALS;
    siginfo_t info;
    if (!signal_take(faults ? faults : BIT(lowest_signal(signals_ready())), &info))
        return;
    if (!ptrace_on_signal(&info))
        return;
    if (act_quietly(info.si_signo))
        return;

    if (handler_of(current->process, info.si_signo) == HANDLER_DEFAULT)
        process_kill(current->process, info.si_signo);
    else
        run_handler(&info);
}

static void deliver_unblocked(void)
{
    while (signal_interrupts()) {
        if (current->doomed)
            thread_exit(0);

        if (ptrace_wants_stop())
            ptrace_stop_as_wanted();
        else
            deliver_one();
    }
}

void signals_deliver(void)
{
    /* This follows every system call, and nearly always there is nothing to deliver. */
    if (signals_ready() || current->doomed || current->tracee)
        deliver_unblocked();
    resolve_interrupted_call(NULL);
    if (current->restore_blocked) {
        signal_restore_mask();
        deliver_unblocked();
    }
}

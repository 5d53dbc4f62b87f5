/* Waiting for children. */
#include <linux/wait.h>

#include "guest/kernel/syscall.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"
#include "guest/proc/ptrace.h"

#define WAIT_COMMON (WNOHANG | WSTOPPED | WCONTINUED | __WNOTHREAD | __WALL | __WCLONE)

struct search {
    int type, id; /* P_ALL, P_PID or P_PGID, and which */
    unsigned options;
    uaddr usage;

    siginfo_t info; /* si_pid stays 0 if no child was ready */
    int status;
};

static bool is_wanted(const struct search *search, const struct process *child)
{
    bool is_clone = child->exit_signal != SIGCHLD;
    return child->parent == current->process &&
           (search->options & __WALL || is_clone == !!(search->options & __WCLONE)) &&
           (search->type == P_ALL ||
            search->id == (search->type == P_PID ? child->pid : child->group));
}

static bool is_ready(const struct search *search, const struct process *child)
{
    /* Its tracer hears of a stop from the thread itself. */
    if (child->stopped && ptrace_tracer_of(process_leader(child)) == current->process->pid)
        return false;

    unsigned option = child->zombie ? WEXITED : child->stopped ? WSTOPPED : WCONTINUED;
    return child->unreported && search->options & option;
}

static int collect(struct search *search, struct process *child)
{
    struct process *parent = current->process;
    struct usage usage = child->usage;
    usage_add(&usage, &child->children_usage);
    size_t peak = MAX(process_peak_pages(child), child->children_peak_pages);
    search->info = process_describe(child);
    search->status = child->wait_status;
    if (!(search->options & WNOWAIT)) {
        child->unreported = false;
        if (child->zombie) {
            usage_add(&parent->children_usage, &usage);
            parent->children_peak_pages = MAX(parent->children_peak_pages, peak);
            process_reap(child);
        }
    }
    return search->usage ? rusage_to_user(search->usage, &usage, peak) : 0;
}

static int report_tracee_usage(const struct search *search)
{
    const struct thread *thread = thread_find(search->info.si_pid);
    const struct usage usage = thread ? thread->usage : (struct usage){0};
    return search->usage ? rusage_to_user(search->usage, &usage, 0) : 0;
}

static int wait_for_child(struct search *search)
{
    for (int error = 0; !error; error = wait_on(&current->process->events, NEVER)) {
        enum ptrace_news news = ptrace_take_news(search->type, search->id, search->options,
                                                 &search->info, &search->status);
        if (news == PTRACE_NEWS)
            return report_tracee_usage(search);

        bool any = news == PTRACE_NO_NEWS;
        list_for_each (child, &processes, struct process, link) {
            if (!is_wanted(search, child))
                continue;
            if (is_ready(search, child))
                return collect(search, child);
            any |= !child->zombie;
        }
        if (!any || search->options & WNOHANG)
            return any ? 0 : -ECHILD;
    }
    return -ERESTARTSYS;
}

SYSCALL(wait4, int pid, uaddr status, unsigned options, uaddr usage)
{
    if (options & ~WAIT_COMMON)
        return -EINVAL;
    if (pid == INT32_MIN)
        return -ESRCH;
    struct search search = {.type = P_PID, .id = pid, .options = options | WEXITED, .usage = usage};
    if (pid <= 0) {
        search.type = pid == -1 ? P_ALL : P_PGID;
        search.id = -pid ?: current->process->group;
    }
    int error = wait_for_child(&search);
    if (!error && search.info.si_pid && status)
        error = copy_to_user(status, &search.status, sizeof search.status);
    return error ?: search.info.si_pid;
}

SYSCALL(waitid, int type, int id, uaddr info, unsigned options, uaddr usage)
{
    if (options & ~(WAIT_COMMON | WEXITED | WNOWAIT) ||
        !(options & (WEXITED | WSTOPPED | WCONTINUED)) || type < P_ALL || type > P_PIDFD ||
        (type == P_PID && id <= 0) || (type != P_ALL && id < 0))
        return -EINVAL;
    struct search search = {.type = type, .id = id, .options = options, .usage = usage};
    bool nonblocking = false;
    if (type == P_PGID && !id)
        search.id = current->process->group;
    if (type == P_PIDFD) {
        search.type = P_PID;
        search.id = pidfd_pid(id, &nonblocking);
        if (search.id < 0)
            return search.id;
        search.options |= nonblocking ? WNOHANG : 0;
    }
    int error = wait_for_child(&search);
    if (!error && !search.info.si_pid && !(options & WNOHANG))
        return -EAGAIN;
    return error ?: info ? copy_to_user(info, &search.info, sizeof search.info) : 0;
}

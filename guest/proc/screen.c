#include "guest/proc/screen.h"

#include <linux/prctl.h>
#include <linux/ptrace.h>

#include "guest/kernel/cpu.h"
#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/mm/user.h"
#include "guest/proc/bpf.h"
#include "guest/proc/lifecycle.h"
#include "guest/proc/ptrace.h"

/* Over all of a thread's filters, each of which counts for four more. */
#define INSTRUCTIONS_MAX 32768
#define FILTER_OVERHEAD  4

/* There is no log to write to, and no mitigation to turn off. */
#define KNOWN_FLAGS                                                                                \
    (SECCOMP_FILTER_FLAG_TSYNC | SECCOMP_FILTER_FLAG_TSYNC_ESRCH | SECCOMP_FILTER_FLAG_LOG |       \
     SECCOMP_FILTER_FLAG_SPEC_ALLOW)

struct filter {
    unsigned references;
    struct filter *older; /* with a reference */
    size_t total;         /* of instructions, with the older ones' */
    struct sock_filter code[];
};

static struct filter *filter_get(struct filter *filter)
{
    if (filter)
        filter->references++;
    return filter;
}

static void filter_put(struct filter *filter)
{
    while (filter && !--filter->references) {
        struct filter *older = filter->older;
        kfree(filter);
        filter = older;
    }
}

void screen_inherit(struct thread *child)
{
    child->screen.mode = current->screen.mode;
    child->screen.is_active = current->screen.mode != SECCOMP_MODE_DISABLED;
    child->screen.filter = filter_get(current->screen.filter);
}

void screen_release(struct thread *thread)
{
    filter_put(thread->screen.filter);
}

static struct seccomp_data describe_call(void)
{
    struct ptrace_syscall_info info;
    cpu_describe_call(current, &info);

    struct seccomp_data data = {(int)info.entry.nr, info.arch, info.instruction_pointer, {0}};
    memcpy(data.args, info.entry.args, sizeof data.args);
    return data;
}

/* The handler finds the registers as they were at the call, with its number in the result's place.
 */
static void raise_sigsys(const struct seccomp_data *call, int code, int detail, long *result)
{
    siginfo_t info = {.si_signo = SIGSYS, .si_code = code, .si_errno = detail};
    info.si_call_addr = (void *)call->instruction_pointer;
    info.si_syscall = call->nr;
    info.si_arch = call->arch;
    signal_force(&info);
    *result = call->nr;
}

static bool dispatch_admits(const struct seccomp_data *call, long *result)
{
    const struct screen *screen = &current->screen;
    if (!screen->dispatches ||
        call->instruction_pointer - screen->exempt_start < screen->exempt_size)
        return true;

    u8 state = SYSCALL_DISPATCH_FILTER_BLOCK;
    if (screen->selector && copy_from_user(&state, screen->selector, sizeof state))
        process_kill(current->process, SIGSEGV);
    else if (state == SYSCALL_DISPATCH_FILTER_ALLOW)
        return true;
    else if (state == SYSCALL_DISPATCH_FILTER_BLOCK)
        raise_sigsys(call, SYS_USER_DISPATCH, 0, result);
    else
        process_kill(current->process, SIGSYS);
    return false;
}

static bool strict_admits(int number)
{
    if (number == __NR_read || number == __NR_write || number == __NR_exit ||
        number == __NR_rt_sigreturn)
        return true;
    thread_exit(SIGKILL);
}

/* The sternest verdict wins, and among equals the newest filter's. */
static u32 run_filters(const struct seccomp_data *call)
{
    u32 sternest = SECCOMP_RET_ALLOW;
    for (const struct filter *filter = current->screen.filter; filter; filter = filter->older) {
        u32 verdict = bpf_run(filter->code, call);
        if ((int)(verdict & SECCOMP_RET_ACTION_FULL) < (int)(sternest & SECCOMP_RET_ACTION_FULL))
            sternest = verdict;
    }
    return sternest;
}

static bool filters_admit(const struct seccomp_data *call, long *result)
{
    u32 verdict = run_filters(call);
    int detail = (int)(verdict & SECCOMP_RET_DATA);

    switch (verdict & SECCOMP_RET_ACTION_FULL) {
    case SECCOMP_RET_ALLOW:
    case SECCOMP_RET_LOG:
        return true;
    case SECCOMP_RET_ERRNO:
        *result = -MIN(detail, ERRNO_MAX);
        return false;
    case SECCOMP_RET_TRAP:
        raise_sigsys(call, SYS_SECCOMP, detail, result);
        return false;
    case SECCOMP_RET_TRACE:
        if (!ptrace_on_seccomp((u64)detail))
            return false;
        *result = cpu_call_result(current); /* the tracer may have cancelled the call */
        return current->call >= 0;
    case SECCOMP_RET_USER_NOTIF:
        return false;
    case SECCOMP_RET_KILL_THREAD:
        thread_exit(SIGSYS);
    default:
        process_kill(current->process, SIGSYS);
        return false;
    }
}

bool screen_admits(long *result)
{
    /* On Linux the vDSO makes no call to read the time, so filters do not expect one. */
    struct seccomp_data call = describe_call();
    if (call.instruction_pointer - VDSO_ADDRESS < PAGE_SIZE)
        return true;

    *result = -ENOSYS;
    if (!dispatch_admits(&call, result))
        return false;
    if (current->screen.mode == SECCOMP_MODE_STRICT)
        return strict_admits(call.nr);
    return filters_admit(&call, result);
}

static int read_filter(uaddr address, struct filter **filter)
{
    struct sock_fprog program;
    if (copy_from_user(&program, address, sizeof program))
        return -EFAULT;
    if (!program.len || program.len > BPF_MAXINSNS)
        return -EINVAL;
    if (!current->process->no_new_privileges && !capable(CAP_SYS_ADMIN))
        return -EACCES;

    struct filter *older = current->screen.filter;
    size_t total = program.len + FILTER_OVERHEAD + (older ? older->total : 0);
    if (total > INSTRUCTIONS_MAX)
        return -ENOMEM;

    size_t size = program.len * sizeof(struct sock_filter);
    struct filter *read = kalloc(sizeof *read + size);
    int error = copy_from_user(read->code, (uaddr)program.filter, size);
    if (!error && !bpf_is_valid(read->code, program.len))
        error = -EINVAL;
    if (error) {
        kfree(read);
        return error;
    }

    read->references = 1;
    read->older = filter_get(older);
    read->total = total;
    *filter = read;
    return 0;
}

/* A thread of this process that has filters which the current one lacks, or NULL. */
static const struct thread *find_diverged_thread(void)
{
    list_for_each (thread, &current->process->threads, struct thread, sibling) {
        const struct filter *own = current->screen.filter;
        while (own && own != thread->screen.filter)
            own = own->older;
        if (own != thread->screen.filter || thread->screen.mode == SECCOMP_MODE_STRICT)
            return thread;
    }
    return NULL;
}

static void give_filter(struct thread *thread, struct filter *filter)
{
    filter_put(thread->screen.filter);
    thread->screen.filter = filter_get(filter);
    thread->screen.mode = SECCOMP_MODE_FILTER;
    thread->screen.is_active = true;
}

static long add_filter(uaddr program, unsigned flags)
{
    if (flags & ~KNOWN_FLAGS)
        return -EINVAL;
    struct filter *filter;
    int error = read_filter(program, &filter);
    if (error)
        return error;

    bool for_all = flags & SECCOMP_FILTER_FLAG_TSYNC;
    const struct thread *diverged = for_all ? find_diverged_thread() : NULL;
    list_for_each (thread, &current->process->threads, struct thread, sibling)
        if (!diverged && (for_all || thread == current))
            give_filter(thread, filter);
    filter_put(filter);

    if (!diverged)
        return 0;
    return flags & SECCOMP_FILTER_FLAG_TSYNC_ESRCH ? -ESRCH : diverged->tid;
}

static long become_strict(void)
{
    if (current->screen.mode == SECCOMP_MODE_FILTER)
        return -EINVAL;

    current->screen.mode = SECCOMP_MODE_STRICT;
    current->screen.is_active = true;
    return 0;
}

static long check_action(uaddr address)
{
    static const u32 actions[] = {
        SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_KILL_THREAD, SECCOMP_RET_TRAP, SECCOMP_RET_ERRNO,
        SECCOMP_RET_TRACE,        SECCOMP_RET_LOG,         SECCOMP_RET_ALLOW};
    u32 action;
    if (copy_from_user(&action, address, sizeof action))
        return -EFAULT;

    for (size_t i = 0; i < ARRAY_COUNT(actions); i++)
        if (actions[i] == action)
            return 0;
    return -EOPNOTSUPP;
}

SYSCALL(seccomp, unsigned operation, unsigned flags, uaddr argument)
{
    if (operation == SECCOMP_SET_MODE_FILTER)
        return add_filter(argument, flags);
    if (operation == SECCOMP_SET_MODE_STRICT && !flags && !argument)
        return become_strict();
    if (operation == SECCOMP_GET_ACTION_AVAIL && !flags)
        return check_action(argument);
    return -EINVAL;
}

long screen_set_seccomp(u64 mode, uaddr program)
{
    if (mode == SECCOMP_MODE_STRICT)
        return become_strict();
    return mode == SECCOMP_MODE_FILTER ? add_filter(program, 0) : -EINVAL;
}

long screen_set_dispatch(u64 mode, uaddr start, size_t size, uaddr selector)
{
    bool on = mode == PR_SYS_DISPATCH_ON;
    if (!on && (mode != PR_SYS_DISPATCH_OFF || start || size || selector))
        return -EINVAL;
    if (start && start + size <= start)
        return -EINVAL;
    if (selector >= USER_TOP)
        return -EFAULT;

    struct screen *screen = &current->screen;
    screen->dispatches = on;
    screen->exempt_start = start;
    screen->exempt_size = size;
    screen->selector = selector;
    screen->is_active = on || screen->mode != SECCOMP_MODE_DISABLED;
    return 0;
}

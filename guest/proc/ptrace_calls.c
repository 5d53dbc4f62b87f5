/* A tracer's requests, and the other calls that reach into another process's memory. */
#include <linux/uio.h>

#include "guest/kernel/cpu.h"
#include "guest/kernel/syscall.h"
#include "guest/mm/iter.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"
#include "guest/proc/tracee.h"

#define KNOWN_OPTIONS ((u64)(PTRACE_O_MASK & ~PTRACE_O_SUSPEND_SECCOMP))

static int trace_me(void)
{
    struct process *parent = current->process->parent;
    if (current->tracee || !parent)
        return -EPERM;

    tracee_create(current, parent, 0, false);
    return 0;
}

static int attach(struct thread *thread, u64 options, bool seized)
{
    struct process *process = thread->process;
    if (process == current->process || thread->tracee || process->exiting)
        return -EPERM;
    if (!ptrace_may_inspect(process))
        return -EPERM;

    struct tracee *tracee = tracee_create(thread, current->process, options, seized);
    if (process->stopped)
        tracee_interrupt(tracee);
    if (!seized)
        signal_send(process, thread, &(siginfo_t){.si_signo = SIGSTOP, .si_code = SI_KERNEL});
    return 0;
}

static int resume(struct tracee *tracee, enum tracee_leash leash, u64 signal)
{
    if (signal > SIGNAL_COUNT)
        return -EIO;

    tracee_resume(tracee, leash, (int)signal);
    return 0;
}

static int listen_for_continue(struct tracee *tracee)
{
    if (!tracee->seized || tracee->status >> 16 != PTRACE_EVENT_STOP)
        return -EIO;

    /* The process may have been continued since it stopped. */
    if (tracee->wants_stop)
        tracee_resume(tracee, tracee->leash, 0);
    else
        tracee->state = TRACEE_LISTENING;
    return 0;
}

static int peek(struct space *space, uaddr address, uaddr out)
{
    u64 word;
    if (space_force_copy(space, address, &word, sizeof word, false) != sizeof word)
        return -EIO;
    return copy_to_user(out, &word, sizeof word);
}

static int poke(struct space *space, uaddr address, u64 word)
{
    return space_force_copy(space, address, &word, sizeof word, true) == sizeof word ? 0 : -EIO;
}

static long get_call_info(const struct tracee *tracee, size_t capacity, uaddr out)
{
    const struct thread *thread = tracee->thread;
    struct ptrace_syscall_info info = {.op = tracee->call_stage};
    size_t size = offsetof(struct ptrace_syscall_info, entry);
    cpu_describe_call(thread, &info);

    if (info.op == PTRACE_SYSCALL_INFO_ENTRY) {
        size += sizeof info.entry;
    } else if (info.op == PTRACE_SYSCALL_INFO_SECCOMP) {
        info.seccomp.ret_data = (u32)tracee->message;
        size += sizeof info.entry + sizeof info.seccomp.ret_data;
    } else if (info.op == PTRACE_SYSCALL_INFO_EXIT) {
        info.exit.rval = cpu_call_result(thread);
        info.exit.is_error = info.exit.rval < 0 && info.exit.rval >= -ERRNO_MAX;
        size += sizeof info.exit.rval + sizeof info.exit.is_error;
    }

    if (copy_to_user(out, &info, MIN(size, capacity)))
        return -EFAULT;
    return (long)size;
}

static int move_signal_info(const struct tracee *tracee, uaddr address, bool to_tracee)
{
    if (!tracee->info)
        return -EINVAL;
    if (!to_tracee)
        return copy_to_user(address, tracee->info, sizeof(siginfo_t));

    siginfo_t info;
    if (copy_from_user(&info, address, sizeof info))
        return -EFAULT;
    *tracee->info = info;
    return 0;
}

static int move_signal_mask(struct thread *thread, size_t size, uaddr address, bool to_tracee)
{
    u64 mask = thread->restore_blocked ? thread->saved_blocked : thread->blocked;
    if (size != sizeof mask)
        return -EINVAL;
    if (!to_tracee)
        return copy_to_user(address, &mask, sizeof mask);

    if (copy_from_user(&mask, address, sizeof mask))
        return -EFAULT;
    thread->blocked = mask & ~SIGNALS_UNBLOCKABLE;
    thread->restore_blocked = false;
    return 0;
}

static long serve_stopped(struct tracee *tracee, long request, uaddr address, u64 data)
{
    struct thread *thread = tracee->thread;
    switch (request) {
    case PTRACE_PEEKTEXT:
    case PTRACE_PEEKDATA:
        return peek(thread->process->space, address, data);
    case PTRACE_POKETEXT:
    case PTRACE_POKEDATA:
        return poke(thread->process->space, address, data);
    case PTRACE_CONT:
        return resume(tracee, LEASH_NONE, data);
    case PTRACE_SYSCALL:
        return resume(tracee, LEASH_CALL, data);
    case PTRACE_SINGLESTEP:
        return resume(tracee, LEASH_STEP, data);
    case PTRACE_LISTEN:
        return listen_for_continue(tracee);
    case PTRACE_DETACH:
        if (data > SIGNAL_COUNT)
            return -EIO;
        tracee_detach(tracee, (int)data);
        return 0;
    case PTRACE_SETOPTIONS:
        if (data & ~KNOWN_OPTIONS)
            return -EINVAL;
        tracee->options = data;
        return 0;
    case PTRACE_GETEVENTMSG:
        return copy_to_user(data, &tracee->message, sizeof tracee->message);
    case PTRACE_GETSIGINFO:
    case PTRACE_SETSIGINFO:
        return move_signal_info(tracee, data, request == PTRACE_SETSIGINFO);
    case PTRACE_GETSIGMASK:
    case PTRACE_SETSIGMASK:
        return move_signal_mask(thread, address, data, request == PTRACE_SETSIGMASK);
    case PTRACE_GET_SYSCALL_INFO:
        return get_call_info(tracee, address, data);
    default:
        return cpu_ptrace(thread, request, address, data);
    }
}

SYSCALL(ptrace, long request, int tid, uaddr address, u64 data)
{
    if (request == PTRACE_TRACEME)
        return trace_me();

    struct thread *thread = thread_find(tid);
    if (!thread)
        return -ESRCH;
    if (request == PTRACE_ATTACH)
        return attach(thread, 0, false);
    if (request == PTRACE_SEIZE)
        return address || data & ~KNOWN_OPTIONS ? -EIO : attach(thread, data, true);

    struct tracee *tracee = thread->tracee;
    if (!tracee || tracee->tracer != current->process)
        return -ESRCH;

    if (request == PTRACE_KILL) {
        process_kill(thread->process, SIGKILL);
        return 0;
    }
    if (request == PTRACE_INTERRUPT) {
        if (!tracee->seized)
            return -EIO;
        tracee_interrupt(tracee);
        return 0;
    }

    /* One that has been killed is on its way out of the stop. */
    if (tracee->state != TRACEE_STOPPED || status_signal(thread->process->wait_status) == SIGKILL)
        return -ESRCH;
    return serve_stopped(tracee, request, address, data);
}

/* Moves bytes between an iterator and one range of another space. Returns how many. */
static size_t move_range(struct iter *local, struct space *space, struct iovec range, bool writing)
{
    size_t done = 0;
    while (done < range.iov_len && local->left) {
        char buffer[PAGE_SIZE];
        uaddr address = (uaddr)range.iov_base + done;
        size_t wanted = MIN(MIN(range.iov_len - done, local->left), sizeof buffer);

        if (space_hides(space, address, wanted))
            break;

        size_t moved;
        if (writing)
            moved = space_copy(space, address, buffer, iter_take(local, buffer, wanted), true);
        else
            moved = iter_put(local, buffer, space_copy(space, address, buffer, wanted, false));
        done += moved;
        if (moved < wanted)
            break;
    }
    return done;
}

static long move_memory(int pid, struct iter *local, uaddr ranges, size_t count, bool writing)
{
    struct iter remote;
    int error = iter_of_vector(&remote, ranges, count);
    if (error || !local->left || !remote.left)
        return error;

    const struct process *process = pid > 0 ? process_named(pid) : NULL;
    if (!process || !process->space)
        return -ESRCH;
    if (!ptrace_may_inspect(process))
        return -EPERM;

    size_t done = 0;
    for (size_t i = 0; i < count && local->left; i++) {
        struct iovec range;
        if (copy_from_user(&range, ranges + i * sizeof range, sizeof range))
            break;
        size_t moved = move_range(local, process->space, range, writing);
        done += moved;
        if (moved < range.iov_len)
            break;
    }
    return done ? (long)done : -EFAULT;
}

SYSCALL(process_vm_readv, int pid, uaddr vector, size_t count, uaddr ranges, size_t range_count,
        u64 flags)
{
    struct iter local;
    int error = flags ? -EINVAL : iter_of_vector(&local, vector, count);
    if (error)
        return error;
    return move_memory(pid, &local, ranges, range_count, false);
}

SYSCALL(process_vm_writev, int pid, uaddr vector, size_t count, uaddr ranges, size_t range_count,
        u64 flags)
{
    struct iter local;
    int error = flags ? -EINVAL : iter_of_vector(&local, vector, count);
    if (error)
        return error;
    return move_memory(pid, &local, ranges, range_count, true);
}

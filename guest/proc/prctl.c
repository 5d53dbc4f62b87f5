/* A process's odd attributes. */
#include <linux/capability.h>
#include <linux/prctl.h>

#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"

static int set_name(uaddr address)
{
    char name[THREAD_NAME_SIZE] = {0};
    if (copy_string_from_user(name, address, sizeof name - 1) == -EFAULT)
        return -EFAULT;
    memcpy(current->name, name, sizeof name);
    if (current->tid == current->process->pid)
        memcpy(current->process->name, name, sizeof name);
    return 0;
}

static int put_int(uaddr address, int value)
{
    return copy_to_user(address, &value, sizeof value);
}

SYSCALL(prctl, int option, u64 value, u64 second, u64 third, u64 fourth)
{
    struct process *process = current->process;
    switch (option) {
    case PR_SET_NAME:
        return set_name(value);
    case PR_GET_NAME:
        return copy_to_user(value, current->name, sizeof current->name);
    case PR_SET_PDEATHSIG:
        if (value > SIGNAL_COUNT)
            return -EINVAL;
        process->parent_death_signal = (int)value;
        return 0;
    case PR_GET_PDEATHSIG:
        return put_int(value, process->parent_death_signal);
    case PR_SET_DUMPABLE:
        if (value > 1)
            return -EINVAL;
        process->undumpable = !value;
        return 0;
    case PR_GET_DUMPABLE:
        return !process->undumpable;
    case PR_SET_CHILD_SUBREAPER:
        process->subreaper = value;
        return 0;
    case PR_GET_CHILD_SUBREAPER:
        return put_int(value, process->subreaper);
    case PR_SET_NO_NEW_PRIVS:
        if (value != 1)
            return -EINVAL;
        process->no_new_privileges = true;
        return 0;
    case PR_GET_NO_NEW_PRIVS:
        return process->no_new_privileges;
    case PR_SET_PTRACER:
        /* It lifts a restriction of Yama's, which this kernel does not have. */
        return 0;
    case PR_GET_SECCOMP:
        return current->screen.mode;
    case PR_SET_SECCOMP:
        return screen_set_seccomp(value, second);
    case PR_SET_SYSCALL_USER_DISPATCH:
        return screen_set_dispatch(value, second, third, fourth);
    case PR_GET_TID_ADDRESS:
        return copy_to_user(value, &current->clear_tid, sizeof current->clear_tid);
    default:
        return capabilities_control(option, value, second);
    }
}

SYSCALL(personality, u32 persona)
{
    u32 old = current->process->personality;
    if (persona != UINT32_MAX)
        current->process->personality = persona;
    return old;
}

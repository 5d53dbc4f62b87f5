/* Process ids, process groups and sessions. */
#include "guest/kernel/syscall.h"
#include "guest/proc/lifecycle.h"

static const struct process *group_member(int group)
{
    list_for_each (process, &processes, struct process, link)
        if (process->group == group)
            return process;
    return NULL;
}

bool group_is_orphaned(int group)
{
    list_for_each (process, &processes, struct process, link) {
        const struct process *parent = process->parent;
        if (process->group == group && !process->zombie && parent && parent->group != group &&
            parent->session == process->session)
            return false;
    }
    return true;
}

SYSCALL(getpid, void)
{
    return current->process->pid;
}

SYSCALL(gettid, void)
{
    return current->tid;
}

SYSCALL(getppid, void)
{
    return current->process->parent ? current->process->parent->pid : INIT_PID;
}

SYSCALL(getpgid, int pid)
{
    const struct process *process = process_named(pid);
    return process ? process->group : -ESRCH;
}

SYSCALL(getpgrp, void)
{
    return current->process->group;
}

SYSCALL(getsid, int pid)
{
    const struct process *process = process_named(pid);
    return process ? process->session : -ESRCH;
}

SYSCALL(setpgid, int pid, int group)
{
    struct process *self = current->process, *process = pid ? process_find(pid) : self;
    if (group < 0)
        return -EINVAL;
    if (!process || (process != self && process->parent != self))
        return -ESRCH;
    if (process->session != self->session || process->session == process->pid)
        return -EPERM;
    if (process != self && process->has_execed)
        return -EACCES;
    group = group ?: process->pid;
    const struct process *member = group == process->pid ? process : group_member(group);
    if (!member || member->session != self->session)
        return -EPERM;
    process->group = group;
    return 0;
}

SYSCALL(setsid, void)
{
    struct process *process = current->process;
    if (group_member(process->pid))
        return -EPERM;
    process->group = process->session = process->pid;
    process->tty = NULL;
    return process->pid;
}

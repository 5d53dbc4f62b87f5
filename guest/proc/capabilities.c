/* Capabilities, as capabilities(7) has them, without file, ambient or bounding sets. */
#include <linux/capability.h>

#include "guest/kernel/syscall.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"

static bool has_root_id(const struct ids *user)
{
    return !user->real || !user->effective || !user->saved;
}

bool capable(int capability)
{
    return current->process->credentials.capabilities.effective >> capability & 1;
}

void capabilities_follow_user(struct credentials *credentials, const struct ids *old_user)
{
    struct capabilities *sets = &credentials->capabilities;
    if (has_root_id(old_user) && !has_root_id(&credentials->user) && !sets->kept)
        sets->permitted = sets->effective = 0;
    if (!old_user->effective != !credentials->user.effective)
        sets->effective = credentials->user.effective ? 0 : sets->permitted;
}

void capabilities_after_exec(struct credentials *credentials)
{
    struct capabilities *sets = &credentials->capabilities;
    sets->permitted = has_root_id(&credentials->user) ? (2UL << CAP_LAST_CAP) - 1 : 0;
    sets->effective = credentials->user.effective ? 0 : sets->permitted;
    sets->kept = false;
}

/* A caller with another version is told this one. */
static int read_header(uaddr address, int *pid)
{
    struct __user_cap_header_struct header;
    if (copy_from_user(&header, address, sizeof header))
        return -EFAULT;
    *pid = header.pid;
    if (header.version == _LINUX_CAPABILITY_VERSION_3)
        return 0;
    header.version = _LINUX_CAPABILITY_VERSION_3;
    return copy_to_user(address, &header, sizeof header) ?: -EINVAL;
}

SYSCALL(capget, uaddr header, uaddr data)
{
    int pid, error = read_header(header, &pid);
    if (error || !data)
        return error == -EINVAL && !data ? 0 : error;
    const struct process *process = process_named(pid);
    if (!process)
        return -ESRCH;
    const struct capabilities *sets = &process->credentials.capabilities;
    const struct __user_cap_data_struct halves[] = {
        {(u32)sets->effective, (u32)sets->permitted, (u32)sets->inheritable},
        {(u32)(sets->effective >> 32), (u32)(sets->permitted >> 32),
         (u32)(sets->inheritable >> 32)},
    };
    return copy_to_user(data, halves, sizeof halves);
}

SYSCALL(capset, uaddr header, uaddr data)
{
    struct __user_cap_data_struct halves[2];
    int pid, error = read_header(header, &pid) ?: copy_from_user(halves, data, sizeof halves);
    if (error)
        return error;
    const u64 known = (2UL << CAP_LAST_CAP) - 1;
    struct capabilities *sets = &current->process->credentials.capabilities;
    const struct capabilities wanted = {
        .effective = ((u64)halves[1].effective << 32 | halves[0].effective) & known,
        .permitted = ((u64)halves[1].permitted << 32 | halves[0].permitted) & known,
        .inheritable = ((u64)halves[1].inheritable << 32 | halves[0].inheritable) & known,
        .kept = sets->kept,
    };
    if (process_named(pid) != current->process || wanted.permitted & ~sets->permitted ||
        wanted.effective & ~wanted.permitted ||
        wanted.inheritable & ~(sets->inheritable | sets->permitted))
        return -EPERM;
    *sets = wanted;
    return 0;
}

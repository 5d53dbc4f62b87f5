/* Capabilities, as capabilities(7) has them, without those of files. */
#include <linux/capability.h>
#include <linux/prctl.h>
#include <linux/securebits.h>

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
    if (has_root_id(old_user) && !has_root_id(&credentials->user)) {
        sets->ambient = 0;
        if (!sets->kept)
            sets->permitted = sets->effective = 0;
    }
    if (!old_user->effective != !credentials->user.effective)
        sets->effective = credentials->user.effective ? 0 : sets->permitted;
}

void capabilities_after_exec(struct credentials *credentials)
{
    struct capabilities *sets = &credentials->capabilities;
    sets->permitted = sets->ambient;
    if (has_root_id(&credentials->user))
        sets->permitted |= (ALL_CAPABILITIES & ~sets->withheld) | sets->inheritable;

    sets->effective = credentials->user.effective ? sets->ambient : sets->permitted;
    sets->kept = false;
}

static long control_ambient(struct capabilities *sets, u64 operation, u64 capability)
{
    if (capability > CAP_LAST_CAP)
        return -EINVAL;

    u64 bit = 1UL << capability;
    switch (operation) {
    case PR_CAP_AMBIENT_IS_SET:
        return (sets->ambient & bit) != 0;
    case PR_CAP_AMBIENT_RAISE:
        if (!(sets->permitted & sets->inheritable & bit))
            return -EPERM;
        sets->ambient |= bit;
        return 0;
    case PR_CAP_AMBIENT_LOWER:
        sets->ambient &= ~bit;
        return 0;
    case PR_CAP_AMBIENT_CLEAR_ALL:
        sets->ambient = 0;
        return 0;
    default:
        return -EINVAL;
    }
}

long capabilities_control(int option, u64 first, u64 second)
{
    struct capabilities *sets = &current->process->credentials.capabilities;
    switch (option) {
    case PR_SET_KEEPCAPS:
        if (first > 1)
            return -EINVAL;
        sets->kept = first;
        return 0;
    case PR_GET_KEEPCAPS:
        return sets->kept;
    case PR_GET_SECUREBITS:
        return sets->kept ? SECBIT_KEEP_CAPS : 0;
    case PR_CAPBSET_READ:
        if (first > CAP_LAST_CAP)
            return -EINVAL;
        return !(sets->withheld >> first & 1);
    case PR_CAPBSET_DROP:
        if (!capable(CAP_SETPCAP))
            return -EPERM;
        if (first > CAP_LAST_CAP)
            return -EINVAL;
        sets->withheld |= 1UL << first;
        return 0;
    case PR_CAP_AMBIENT:
        return control_ambient(sets, first, second);
    default:
        return -EINVAL;
    }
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
    const u64 known = ALL_CAPABILITIES;
    struct capabilities *sets = &current->process->credentials.capabilities;
    const struct capabilities wanted = {
        .effective = ((u64)halves[1].effective << 32 | halves[0].effective) & known,
        .permitted = ((u64)halves[1].permitted << 32 | halves[0].permitted) & known,
        .inheritable = ((u64)halves[1].inheritable << 32 | halves[0].inheritable) & known,
        .withheld = sets->withheld,
        .kept = sets->kept,
    };
    if (process_named(pid) != current->process || wanted.permitted & ~sets->permitted ||
        wanted.effective & ~wanted.permitted ||
        wanted.inheritable & ~(sets->inheritable | sets->permitted))
        return -EPERM;

    u64 ambient = sets->ambient & wanted.permitted & wanted.inheritable;
    *sets = wanted;
    sets->ambient = ambient;
    return 0;
}

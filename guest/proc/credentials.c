/* User and group ids. They keep programs that drop privileges working; they protect nothing. */
#include <linux/capability.h>

#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/mm/user.h"
#include "guest/proc/lifecycle.h"

#define UNCHANGED UINT32_MAX

static struct credentials *mine(void)
{
    return &current->process->credentials;
}

static bool may_choose(const struct ids *ids)
{
    return capable(ids == &mine()->user ? CAP_SETUID : CAP_SETGID);
}

bool credentials_in_group(const struct credentials *credentials, u32 group)
{
    for (unsigned i = 0; i < credentials->group_count; i++)
        if (credentials->groups[i] == group)
            return true;
    return credentials->group.fs == group;
}

static bool may_take(const struct ids *ids, u32 id)
{
    return may_choose(ids) || id == UNCHANGED || id == ids->real || id == ids->effective ||
           id == ids->saved;
}

static int set_three(struct ids *ids, u32 real, u32 effective, u32 saved)
{
    if (!may_take(ids, real) || !may_take(ids, effective) || !may_take(ids, saved))
        return -EPERM;
    struct ids old_user = mine()->user;
    ids->real = real == UNCHANGED ? ids->real : real;
    ids->saved = saved == UNCHANGED ? ids->saved : saved;
    ids->fs = ids->effective = effective == UNCHANGED ? ids->effective : effective;
    capabilities_follow_user(mine(), &old_user);
    return 0;
}

static int set_two(struct ids *ids, u32 real, u32 effective)
{
    if (!may_choose(ids) && real != UNCHANGED && real != ids->real && real != ids->effective)
        return -EPERM;
    bool saves = real != UNCHANGED || (effective != UNCHANGED && effective != ids->real);
    u32 saved = effective == UNCHANGED ? ids->effective : effective;
    return set_three(ids, real, effective, saves ? saved : UNCHANGED);
}

static int set_one(struct ids *ids, u32 id)
{
    if (id == UNCHANGED)
        return -EINVAL;
    if (may_choose(ids))
        return set_three(ids, id, id, id);
    return id == ids->real || id == ids->saved ? set_three(ids, UNCHANGED, id, UNCHANGED) : -EPERM;
}

static long set_fs(struct ids *ids, u32 id)
{
    u32 old = ids->fs;
    if (id != UNCHANGED && may_take(ids, id))
        ids->fs = id;
    return old;
}

static int get_three(const struct ids *ids, uaddr real, uaddr effective, uaddr saved)
{
    return copy_to_user(real, &ids->real, sizeof(u32))
               ?: copy_to_user(effective, &ids->effective, sizeof(u32))
                      ?: copy_to_user(saved, &ids->saved, sizeof(u32));
}

SYSCALL(getuid, void)
{
    return mine()->user.real;
}

SYSCALL(geteuid, void)
{
    return mine()->user.effective;
}

SYSCALL(getresuid, uaddr real, uaddr effective, uaddr saved)
{
    return get_three(&mine()->user, real, effective, saved);
}

SYSCALL(setuid, u32 id)
{
    return set_one(&mine()->user, id);
}

SYSCALL(setreuid, u32 real, u32 effective)
{
    return set_two(&mine()->user, real, effective);
}

SYSCALL(setresuid, u32 real, u32 effective, u32 saved)
{
    return set_three(&mine()->user, real, effective, saved);
}

SYSCALL(setfsuid, u32 id)
{
    return set_fs(&mine()->user, id);
}

SYSCALL(getgid, void)
{
    return mine()->group.real;
}

SYSCALL(getegid, void)
{
    return mine()->group.effective;
}

SYSCALL(getresgid, uaddr real, uaddr effective, uaddr saved)
{
    return get_three(&mine()->group, real, effective, saved);
}

SYSCALL(setgid, u32 id)
{
    return set_one(&mine()->group, id);
}

SYSCALL(setregid, u32 real, u32 effective)
{
    return set_two(&mine()->group, real, effective);
}

SYSCALL(setresgid, u32 real, u32 effective, u32 saved)
{
    return set_three(&mine()->group, real, effective, saved);
}

SYSCALL(setfsgid, u32 id)
{
    return set_fs(&mine()->group, id);
}

SYSCALL(getgroups, int count, uaddr groups)
{
    int held = (int)mine()->group_count;
    if (count && count < held)
        return -EINVAL;
    return count && copy_to_user(groups, mine()->groups, (size_t)held * sizeof(u32)) ? -EFAULT
                                                                                     : held;
}

SYSCALL(setgroups, unsigned count, uaddr groups)
{
    u32 copy[GROUPS_MAX];
    if (!capable(CAP_SETGID))
        return -EPERM;
    if (count > GROUPS_MAX)
        return -EINVAL;
    if (copy_from_user(copy, groups, count * sizeof(u32)))
        return -EFAULT;
    memcpy(mine()->groups, copy, count * sizeof(u32));
    mine()->group_count = count;
    return 0;
}

/*
 * A process gives up its authority in stages, which jail_enter lists. Each stage needs system calls
 * that a later one takes away, so their order matters, and the filter comes last.
 *
 * It trusts the host's kernel, and that the process has read nothing hostile yet.
 */
#include "base/jail.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define NOBODY 65534

/* Landlock's rights are numbered as they were added. Debian 12's headers end at its version 2. */
#define LANDLOCK_TRUNCATE (1ULL << 14)
#define LANDLOCK_BIND     1ULL
#define LANDLOCK_CONNECT  2ULL
#define LANDLOCK_SCOPES   3ULL /* abstract sockets and signals */

#define LANDLOCK_TO_MAKE_FILES                                                                     \
    (LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_READ_DIR | LANDLOCK_ACCESS_FS_MAKE_DIR |   \
     LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER |        \
     LANDLOCK_TRUNCATE)

/* The kernel's struct landlock_ruleset_attr, as of version 6. */
struct landlock_rights {
    uint64_t files, network, scopes;
};

/* All that this version of Landlock can take away, and that the jail does not need. */
static struct landlock_rights rights_to_take(const struct jail *jail, long version)
{
    static const int file_rights_by_version[] = {0, 13, 14, 15, 15, 16};
    int file_rights = file_rights_by_version[MIN(version, 5)];
    struct landlock_rights rights = {.files = (1ULL << file_rights) - 1};

    if (version >= 4)
        rights.network = LANDLOCK_BIND;
    if (version >= 4 && !jail->connects)
        rights.network |= LANDLOCK_CONNECT;
    if (version >= 6)
        rights.scopes = LANDLOCK_SCOPES;
    return rights;
}

static bool enter_landlock(const struct jail *jail, long version)
{
    struct landlock_rights taken = rights_to_take(jail, version);
    CLEANUP(close_fd)
    int rules = (int)syscall(SYS_landlock_create_ruleset, &taken, sizeof taken, 0);
    if (rules < 0)
        return false;

    if (jail->folder) {
        struct landlock_path_beneath_attr exception = {
            .allowed_access = LANDLOCK_TO_MAKE_FILES & taken.files,
            .parent_fd = jail->folder,
        };
        if (syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &exception, 0) != 0)
            return false;
    }
    return syscall(SYS_landlock_restrict_self, rules, 0) == 0;
}

/*
 * This takes a privilege or a user namespace. On a host with neither it does nothing, and the
 * process's table still lets no existing file be read or written.
 */
static void try_to_change_root(int folder)
{
    if (fchdir(folder) != 0)
        return;
    if (chroot(".") == 0)
        return;
    if (unshare(CLONE_NEWUSER) == 0)
        (void)!chroot(".");
}

static bool restrict_reach(const struct jail *jail)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);

    /* Version 1 lets no hard link cross folders, so it will not do for a process that makes files.
     */
    long needed = jail->folder ? 2 : 1;
    if (version >= needed)
        return enter_landlock(jail, version);

    if (jail->folder)
        try_to_change_root(jail->folder);
    return true;
}

static bool become_nobody(void)
{
    if (setgroups(0, NULL) != 0)
        return false;
    if (setresgid(NOBODY, NOBODY, NOBODY) != 0)
        return false;
    return setresuid(NOBODY, NOBODY, NOBODY) == 0;
}

/*
 * Root cannot always change its user: a user namespace may map no other (EINVAL), and a container
 * may have taken the capability (EPERM). It then stays a root that has no capabilities.
 */
static bool leave_root(const struct jail *jail)
{
    if (jail->keep_user || geteuid() != 0)
        return true;
    if (become_nobody())
        return true;
    return errno == EINVAL || errno == EPERM;
}

static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) == 0;
}

/* No core file, and no debugger of the same user, gets to read the process's memory. */
static bool hide_memory(void)
{
    const struct rlimit no_core = {0};
    if (setrlimit(RLIMIT_CORE, &no_core) != 0)
        return false;
    return prctl(PR_SET_DUMPABLE, 0) == 0;
}

/* A change of user cancels the parent-death signal, and the parent may have gone meanwhile. */
static bool tie_to_parent(pid_t parent, struct error *error)
{
    /* Guard: death-with-parent */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        return fail_errno(error, "cannot tie a process to the launcher");
    if (getppid() != parent)
        return fail(error, "the launcher has gone");
    return true;
}

bool jail_enter(const struct jail *jail, struct error *error)
{
    pid_t parent = getppid();

    /* Landlock and the filter both demand this of an ordinary user. */
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return fail_errno(error, "cannot give up privileges");

    if (!restrict_reach(jail))
        return fail_errno(error, "cannot confine a process with Landlock");

    if (!leave_root(jail))
        return fail_errno(error, "cannot give up privileges");
    if (!drop_capabilities())
        return fail_errno(error, "cannot give up privileges");

    if (!jail->outlives_parent && !tie_to_parent(parent, error))
        return false;

    if (!hide_memory())
        return fail_errno(error, "cannot turn off core dumps");

    /* Guard: seccomp */
    if (!seccomp_install(jail->rules, jail->count))
        return fail_errno(error, "cannot confine a process (cordon needs seccomp filters)");
    return true;
}

/*
 * A process gives up its authority in stages, which jail_enter lists. Each stage needs system calls
 * that a later one takes away, so their order matters, and the filter comes last.
 *
 * It trusts the host's kernel, and that the process has read nothing hostile yet.
 */
#include "base/jail.h"

#include <assert.h>
#include <errno.h>
#include <grp.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define NOBODY 65534

#if defined(__x86_64__)
#define NATIVE_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#error "the jail does not know this architecture"
#endif

/* What libc needs in any process. None of these reaches anything outside it but stderr. */
static const struct jail_rule common_rules[] = {
    JAIL_ALLOW(brk),                          /* malloc */
    JAIL_ALLOW_MASKED(mmap, 2, PROT_EXEC, 0), /* malloc */
    JAIL_ALLOW(mremap),                       /* realloc */
    JAIL_ALLOW(munmap),                       /* free */
    JAIL_ALLOW(getrandom),                    /* malloc's own checks, seeds and keys */
    JAIL_ALLOW(close),                        /* gives authority up */
    JAIL_ALLOW_IF(write, 0, STDERR_FILENO),   /* last words */
    JAIL_ALLOW(rt_sigreturn),                 /* the end of a signal handler */
    JAIL_ALLOW(restart_syscall),              /* a wait goes on after Ctrl-Z */
    JAIL_ALLOW(rt_sigprocmask),               /* abort, which then dies of SIGSYS */
    JAIL_ALLOW(exit_group),                   /* the end */

    JAIL_ALLOW(clock_gettime), /* on a host whose vDSO cannot answer */
    JAIL_ALLOW(clock_getres),  /* the same */
    JAIL_ALLOW(gettimeofday),  /* the same */
    JAIL_ALLOW(getcpu),        /* the same */
#ifdef SYS_time
    JAIL_ALLOW(time), /* the same */
#endif
};

/*
 * The filter is emitted straight from the tables, as a list of tests in table order. That is on
 * every task's start-up path, and short enough to audit without a filter compiler. It reads:
 *
 *   if the call is of another architecture, kill
 *   for each rule: if it matches, return its verdict
 *   kill
 *
 * Between rules, the accumulator holds the call's number. An x32 number equals none of ours.
 */
#define INSTRUCTIONS_FIXED    6
#define INSTRUCTIONS_PER_RULE 6 /* at most */

struct filter {
    struct sock_filter code[INSTRUCTIONS_FIXED +
                            INSTRUCTIONS_PER_RULE * (JAIL_RULES_MAX + ARRAY_COUNT(common_rules))];
    unsigned short length;
};

static void emit(struct filter *filter, uint16_t operation, uint32_t operand)
{
    filter->code[filter->length++] = (struct sock_filter)BPF_STMT(operation, operand);
}

static void emit_load(struct filter *filter, size_t offset)
{
    emit(filter, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
}

static void emit_return(struct filter *filter, uint32_t verdict)
{
    emit(filter, BPF_RET | BPF_K, verdict);
}

/* Compares the accumulator with `value`, and skips one or the other number of instructions. */
static void emit_skip(struct filter *filter, uint32_t value, uint8_t if_equal, uint8_t if_not)
{
    filter->code[filter->length++] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not);
}

/* A match skips to the verdict. If the last value does not match, the verdict is skipped. */
static void emit_choices(struct filter *filter, const struct jail_rule *rules, uint8_t count)
{
    for (uint8_t i = 0; i < count; i++) {
        uint8_t later = (uint8_t)(count - 1 - i);
        emit_skip(filter, rules->mask ? rules[i].value : rules[i].call, later, later == 0);
    }
    emit_return(filter, rules->error ? SECCOMP_RET_ERRNO | rules->error : SECCOMP_RET_ALLOW);
}

/* Rules that look at one argument of one call. */
static void emit_argument_test(struct filter *filter, const struct jail_rule *rules, uint8_t count)
{
    /* Another call skips the comparisons and the four instructions around them. */
    emit_skip(filter, rules->call, 0, count + 4);
    emit_load(filter, offsetof(struct seccomp_data, args) + rules->argument * sizeof(uint64_t));
    emit(filter, BPF_ALU | BPF_AND | BPF_K, rules->mask);
    emit_choices(filter, rules, count);
    emit_load(filter, offsetof(struct seccomp_data, nr));
}

/* Neighbours that do so take one instruction each, and a shorter filter is installed sooner. */
static bool share_a_test(const struct jail_rule *a, const struct jail_rule *b)
{
    if (a->mask != b->mask || a->error != b->error)
        return false;
    return !a->mask || (a->call == b->call && a->argument == b->argument);
}

static void emit_rules(struct filter *filter, const struct jail_rule *rules, size_t count)
{
    size_t done = 0;
    while (done < count) {
        const struct jail_rule *first = &rules[done];
        uint8_t run = 1;
        while (done + run < count && share_a_test(first, &first[run]))
            run++;

        if (first->mask)
            emit_argument_test(filter, first, run);
        else
            emit_choices(filter, first, run);
        done += run;
    }
}

static bool install_filter(const struct jail_rule *rules, size_t count)
{
    assert(count <= JAIL_RULES_MAX);
    struct filter filter;
    filter.length = 0;

    /*
     * Linux tries a new filter on every call's number, to cache the verdicts, and stops each try at
     * the first look at an argument. The tries take longer than a task could ever gain from them.
     */
    emit_load(&filter, offsetof(struct seccomp_data, args));

    emit_load(&filter, offsetof(struct seccomp_data, arch));
    emit_skip(&filter, NATIVE_ARCHITECTURE, 1, 0);
    emit_return(&filter, SECCOMP_RET_KILL_PROCESS);

    emit_load(&filter, offsetof(struct seccomp_data, nr));
    emit_rules(&filter, rules, count);
    emit_rules(&filter, common_rules, ARRAY_COUNT(common_rules));
    emit_return(&filter, SECCOMP_RET_KILL_PROCESS);

    struct sock_fprog program = {.len = filter.length, .filter = filter.code};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0;
}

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
    if (!install_filter(jail->rules, jail->count))
        return fail_errno(error, "cannot confine a process (cordon needs seccomp filters)");
    return true;
}

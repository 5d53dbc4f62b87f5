/*
 * The filter is emitted straight from the tables, as a list of tests in table order. That is on
 * every task's start-up path, and short enough to audit without a filter compiler.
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

#ifdef __x86_64__
#define NATIVE_ARCHITECTURE AUDIT_ARCH_X86_64
#endif

static const struct jail_rule common_rules[] = {
    JAIL_ALLOW(brk),                          /* malloc */
    JAIL_ALLOW_MASKED(mmap, 2, PROT_EXEC, 0), /* malloc */
    JAIL_ALLOW(mremap),                       /* realloc */
    JAIL_ALLOW(munmap),                       /* free */
    JAIL_ALLOW(getrandom),                    /* malloc's own checks, seeds and keys */
    JAIL_ALLOW(clock_gettime),                /* where the vDSO cannot answer */
    JAIL_ALLOW(close),                        /* gives authority up */
    JAIL_ALLOW_IF(write, 0, STDERR_FILENO),   /* last words */
    JAIL_ALLOW(rt_sigreturn),                 /* the end of a signal handler */
    JAIL_ALLOW(restart_syscall),              /* a wait goes on after Ctrl-Z */
    JAIL_ALLOW(rt_sigprocmask),               /* abort, which then dies of SIGSYS */
    JAIL_ALLOW(exit_group),                   /* the end */
};

struct filter {
    struct sock_filter code[8 + 6 * (JAIL_RULES_MAX + ARRAY_COUNT(common_rules))];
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

static void emit_skip(struct filter *filter, uint32_t value, uint8_t if_equal, uint8_t if_not)
{
    filter->code[filter->length++] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not);
}

static bool tests_same_bits(const struct jail_rule *a, const struct jail_rule *b)
{
    return a->call == b->call && a->argument == b->argument && a->mask == b->mask &&
           a->error == b->error;
}

/*
 * Emits the first rule, with those after it that differ only in value, and returns their count. The
 * call's number is in the accumulator before and after. x32 numbers equal none of ours.
 * Sharing one test among them matters: the kernel takes longer to install a longer filter.
 */
static size_t emit_run(struct filter *filter, const struct jail_rule *rules, size_t left)
{
    uint32_t verdict = rules->error ? SECCOMP_RET_ERRNO | rules->error : SECCOMP_RET_ALLOW;
    if (!rules->mask) {
        emit_skip(filter, rules->call, 0, 1);
        emit(filter, BPF_RET | BPF_K, verdict);
        return 1;
    }
    uint8_t count = 1;
    while (count < left && tests_same_bits(rules, &rules[count]))
        count++;
    emit_skip(filter, rules->call, 0, count + 4);
    emit_load(filter, offsetof(struct seccomp_data, args) + rules->argument * sizeof(uint64_t));
    emit(filter, BPF_ALU | BPF_AND | BPF_K, rules->mask);
    for (uint8_t i = 1; i <= count; i++)
        emit_skip(filter, rules[i - 1].value, count - i, i == count);
    emit(filter, BPF_RET | BPF_K, verdict);
    emit_load(filter, offsetof(struct seccomp_data, nr));
    return count;
}

static void emit_rules(struct filter *filter, const struct jail_rule *rules, size_t count)
{
    for (size_t done = 0; done < count;)
        done += emit_run(filter, rules + done, count - done);
}

static bool install_filter(const struct jail *jail)
{
    assert(jail->count <= JAIL_RULES_MAX);
    struct filter filter;
    filter.length = 0;
    emit_load(&filter, offsetof(struct seccomp_data, arch));
    emit_skip(&filter, NATIVE_ARCHITECTURE, 1, 0);
    emit(&filter, BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    emit_load(&filter, offsetof(struct seccomp_data, nr));
    emit_rules(&filter, jail->rules, jail->count);
    emit_rules(&filter, common_rules, ARRAY_COUNT(common_rules));
    emit(&filter, BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);

    struct sock_fprog program = {filter.length, filter.code};
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) == 0;
}

/* Landlock's rights are numbered as they were added. Debian 12's headers end at its version 2. */
#define LANDLOCK_TRUNCATE (1ULL << 14)
#define LANDLOCK_BIND     1ULL
#define LANDLOCK_CONNECT  2ULL
#define LANDLOCK_SCOPES   3ULL /* abstract sockets and signals */

/* Takes away all that this version of Landlock can, but for what the jail names. */
static bool enter_landlock(const struct jail *jail, long version)
{
    static const int file_rights[] = {0, 13, 14, 15, 15, 16}; /* how many, by version */
    struct {
        uint64_t files, network, scopes;
    } handled = {
        (1ULL << file_rights[MIN(version, 5)]) - 1,
        version < 4 ? 0 : LANDLOCK_BIND | (jail->connects ? 0 : LANDLOCK_CONNECT),
        version < 6 ? 0 : LANDLOCK_SCOPES,
    };
    uint64_t to_make_files = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_READ_DIR |
                             LANDLOCK_ACCESS_FS_MAKE_DIR | LANDLOCK_ACCESS_FS_MAKE_REG |
                             LANDLOCK_ACCESS_FS_MAKE_SYM | LANDLOCK_ACCESS_FS_REFER |
                             LANDLOCK_TRUNCATE;
    struct landlock_path_beneath_attr beneath = {to_make_files & handled.files, jail->folder};
    CLEANUP(close_fd)
    int rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    return rules >= 0 &&
           (!jail->folder ||
            syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &beneath, 0) == 0) &&
           syscall(SYS_landlock_restrict_self, rules, 0) == 0;
}

/*
 * Version 1 lets no hard link cross folders. So before version 2 a process with a folder changes
 * its root instead, which takes a privilege or a user namespace. On a host with neither, its table
 * still lets no existing file be read or written.
 */
static bool restrict_reach(const struct jail *jail)
{
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (version >= (jail->folder ? 2 : 1))
        return enter_landlock(jail, version);
    if (jail->folder && fchdir(jail->folder) == 0 && chroot(".") != 0 &&
        unshare(CLONE_NEWUSER) == 0)
        (void)!chroot(".");
    return true;
}

/*
 * Root cannot always change its user: a user namespace may map no other (EINVAL), and a container
 * may have taken the capability (EPERM). It then stays a root that has no capabilities.
 */
static bool leave_root(void)
{
    if (geteuid() != 0)
        return true;
    if (setgroups(0, NULL) == 0 && setresgid(NOBODY, NOBODY, NOBODY) == 0 &&
        setresuid(NOBODY, NOBODY, NOBODY) == 0)
        return true;
    return errno == EINVAL || errno == EPERM;
}

static bool drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) == 0;
}

bool jail_enter(const struct jail *jail, struct error *error)
{
    pid_t parent = getppid();
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || !restrict_reach(jail))
        return fail_errno(error, "cannot confine a process with Landlock");
    if ((!jail->keep_user && !leave_root()) || !drop_capabilities())
        return fail_errno(error, "cannot give up privileges");

    /* A change of user cancels the parent-death signal, and the parent may have gone meanwhile. */
    /* Guard: death-with-parent */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0)
        return fail_errno(error, "cannot tie a process to the launcher");
    if (getppid() != parent)
        return fail(error, "the launcher has gone");

    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) != 0 || prctl(PR_SET_DUMPABLE, 0) != 0)
        return fail_errno(error, "cannot turn off core dumps");

    /* Guard: seccomp */
    if (!install_filter(jail))
        return fail_errno(error, "cannot confine a process (cordon needs seccomp filters)");
    return true;
}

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
#include "base/seccomp.h"

#include <assert.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/macros.h"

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

#define INSTRUCTIONS_FIXED    5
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

static uint32_t verdict_of(const struct jail_rule *rule)
{
    if (rule->error)
        return SECCOMP_RET_ERRNO | rule->error;
    return SECCOMP_RET_ALLOW;
}

/* A rule that looks at no argument. */
static void emit_plain(struct filter *filter, const struct jail_rule *rule)
{
    emit_skip(filter, rule->call, 0, 1);
    emit_return(filter, verdict_of(rule));
}

/*
 * Rules that differ only in their value. They share one test of the call and one load, which
 * matters because the kernel takes longer to install a longer filter.
 */
static void emit_run(struct filter *filter, const struct jail_rule *rules, uint8_t count)
{
    /* Another call skips the comparisons and the four instructions around them. */
    emit_skip(filter, rules->call, 0, count + 4);
    emit_load(filter, offsetof(struct seccomp_data, args) + rules->argument * sizeof(uint64_t));
    emit(filter, BPF_ALU | BPF_AND | BPF_K, rules->mask);

    /* A match skips to the verdict. If the last value does not match, the verdict is skipped. */
    for (uint8_t i = 0; i < count; i++) {
        uint8_t later = (uint8_t)(count - 1 - i);
        emit_skip(filter, rules[i].value, later, later == 0);
    }
    emit_return(filter, verdict_of(rules));

    emit_load(filter, offsetof(struct seccomp_data, nr));
}

static bool differ_only_in_value(const struct jail_rule *a, const struct jail_rule *b)
{
    return a->call == b->call && a->argument == b->argument && a->mask == b->mask &&
           a->error == b->error;
}

static void emit_rules(struct filter *filter, const struct jail_rule *rules, size_t count)
{
    size_t done = 0;
    while (done < count) {
        const struct jail_rule *first = &rules[done];
        if (!first->mask) {
            emit_plain(filter, first);
            done++;
            continue;
        }

        uint8_t run = 1;
        while (done + run < count && differ_only_in_value(first, &first[run]))
            run++;
        emit_run(filter, first, run);
        done += run;
    }
}

bool seccomp_install(const struct jail_rule *rules, size_t count)
{
    assert(count <= JAIL_RULES_MAX);
    struct filter filter;
    filter.length = 0;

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

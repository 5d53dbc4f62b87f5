/* The jail, and the monitor's table. Each attempt runs in a child, and names nothing that exists.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <linux/kvm.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/jail.h"
#include "tests/unit/unit.h"
#include "vmm/confine.h"

#define X32_CALL 0x40000000
#define KILLED   (-SIGSYS)

struct attempt {
    long call, arguments[3];
    int expected; /* errno, or KILLED */
};

static void expect(bool (*confine)(struct error *), const struct attempt *attempt)
{
    pid_t child = fork();
    if (child == 0) {
        struct error error;
        const long *arguments = attempt->arguments;
        int result = confine(&error) && syscall(attempt->call, arguments[0], arguments[1],
                                                arguments[2], 0L, 0L, 0L) < 0
                         ? errno
                         : 0;
        syscall(SYS_exit_group, result);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
                     attempt->expected);
}

static const struct attempt in_monitor[] = {
    {SYS_ioctl, {-1, KVM_RUN}, EBADF},
    {SYS_ioctl, {-1, KVM_GET_REGS}, EBADF},
    {SYS_ioctl, {-1, TIOCGWINSZ}, EBADF},
    {SYS_ioctl, {-1, KVM_CREATE_VCPU}, KILLED},
    {SYS_ioctl, {-1, FIONBIO}, KILLED},
    {SYS_mmap, {0, 0, PROT_READ}, EINVAL},
    {SYS_mmap, {0, 0, PROT_READ | PROT_EXEC}, KILLED},
    /* What libc falls back on where the host's vDSO cannot answer. */
    {SYS_clock_gettime, {CLOCK_MONOTONIC}, EFAULT},
    {SYS_clock_getres, {CLOCK_MONOTONIC}, 0},
    {SYS_gettimeofday, {0}, 0},
    {SYS_time, {0}, 0},
    {SYS_getcpu, {0}, 0},
    {SYS_settimeofday, {0}, KILLED},
    {SYS_mprotect, {0}, KILLED},
    {SYS_openat, {-1}, KILLED},
    {SYS_newfstatat, {-1}, KILLED},
    {SYS_socket, {-1}, KILLED},
    {SYS_connect, {-1}, KILLED},
    {SYS_execve, {0}, KILLED},
    {SYS_clone3, {0}, KILLED},
    {SYS_futex, {0, FUTEX_WAIT_PRIVATE}, KILLED},
    {SYS_ioctl, {-1, KVM_SET_CPUID2}, KILLED},
    {SYS_ptrace, {-1}, KILLED},
    {SYS_tgkill, {-1}, KILLED},
    {SYS_prctl, {-1}, KILLED},
    {X32_CALL | SYS_close, {-1}, KILLED},
};

static bool confine_one_cpu(struct error *error)
{
    return monitor_confine(1, error);
}

START_TEST(monitor_is_held_to_its_table)
{
    expect(confine_one_cpu, &in_monitor[_i]);
}
END_TEST

#define NO_SUCH_PROCESS 0x7fffffff

static const struct attempt with_threads[] = {
    {SYS_ioctl, {-1, KVM_CREATE_VCPU}, EBADF},
    {SYS_ioctl, {-1, KVM_CREATE_IRQCHIP}, KILLED},
    {SYS_ioctl, {-1, KVM_X86_SET_MSR_FILTER}, KILLED},
    {SYS_clone, {SIGCHLD}, KILLED},
    {SYS_clone, {CLONE_VM | CLONE_SIGHAND | CLONE_THREAD}, KILLED},
    {SYS_clone, {CLONE_NEWUSER}, KILLED},
    {SYS_fork, {0}, KILLED},
    {SYS_clone3, {0}, ENOSYS},
    {SYS_tgkill, {NO_SUCH_PROCESS, NO_SUCH_PROCESS}, KILLED},
    {SYS_tkill, {NO_SUCH_PROCESS}, KILLED},
    {SYS_kill, {NO_SUCH_PROCESS}, KILLED},
    {SYS_futex, {0, FUTEX_WAIT_PRIVATE}, EFAULT},
    {SYS_futex, {0, FUTEX_WAIT}, KILLED},
    {SYS_futex, {0, FUTEX_LOCK_PI_PRIVATE}, KILLED},
    {SYS_timer_create, {CLOCK_REALTIME_ALARM}, KILLED},
    {SYS_rt_sigaction, {SIGSYS}, EPERM},
    {SYS_mprotect, {0}, KILLED},
    {SYS_openat, {-1}, KILLED},
};

static bool confine_several_cpus(struct error *error)
{
    return monitor_confine(2, error);
}

START_TEST(a_monitor_with_threads_makes_no_process_and_signals_no_other)
{
    expect(confine_several_cpus, &with_threads[_i]);
}
END_TEST

static bool confine_sample(struct error *error)
{
    static const struct jail_rule rules[] = {JAIL_ALLOW_IF(fcntl, 1, F_GETFD),
                                             JAIL_REFUSE(fcntl, ENOTSUP), JAIL_ALLOW(prctl)};
    if (!jail_enter(&(struct jail){.rules = rules, .count = ARRAY_COUNT(rules)}, error))
        return false;
    int death_signal = 0;
    prctl(PR_GET_PDEATHSIG, &death_signal);
    return death_signal == SIGKILL && prctl(PR_GET_DUMPABLE) == 0 &&
           prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
}

START_TEST(first_matching_rule_decides)
{
    expect(confine_sample, &(struct attempt){SYS_fcntl, {-1, F_GETFD}, EBADF});
    expect(confine_sample, &(struct attempt){SYS_fcntl, {-1, F_GETFL}, ENOTSUP});
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, monitor_is_held_to_its_table, 0, ARRAY_COUNT(in_monitor));
    tcase_add_loop_test(tests, a_monitor_with_threads_makes_no_process_and_signals_no_other, 0,
                        ARRAY_COUNT(with_threads));
    tcase_add_test(tests, first_matching_rule_decides);
}

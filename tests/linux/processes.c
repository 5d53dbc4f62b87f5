/* Children: fork, exec, wait, groups, ids and limits. */
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "tests/linux/check.h"

static pid_t start_idler(void)
{
    pid_t child = CHECK_OK(fork());
    while (!child && pause())
        continue;
    return child;
}

static void write_program(const char *path, const char *text)
{
    int fd = CHECK_OK(creat(path, 0755));
    CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
    CHECK_OK(close(fd));
}

CASE(wait_reports_stops_continuations_and_deaths)
{
    int status;
    siginfo_t info;
    pid_t child = start_idler();
    CHECK_EQ(waitpid(child, &status, WNOHANG), 0);
    CHECK_OK(kill(child, SIGSTOP));
    CHECK_EQ(waitpid(-1, &status, WUNTRACED), child);
    CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
    CHECK_OK(kill(child, SIGCONT));
    CHECK_EQ(waitpid(child, &status, WCONTINUED), child);
    CHECK(WIFCONTINUED(status));
    CHECK_OK(kill(child, SIGSTOP));
    CHECK_OK(waitid(P_PID, (id_t)child, &info, WSTOPPED));
    CHECK_OK(kill(child, SIGKILL));
    CHECK_OK(waitid(P_ALL, 0, &info, WEXITED | WNOWAIT));
    CHECK(info.si_pid == child && info.si_code == CLD_KILLED && info.si_status == SIGKILL);
    CHECK_DIES(child, SIGKILL);
    CHECK_FAILS(wait(NULL), ECHILD);
}

CASE(ignoring_sigchld_leaves_no_zombie)
{
    signal(SIGCHLD, SIG_IGN);
    if (!CHECK_OK(fork()))
        _exit(0);
    CHECK_FAILS(wait(NULL), ECHILD);
}

CASE(a_group_is_signalled_together)
{
    pid_t first = start_idler(), second = start_idler();
    CHECK_OK(setpgid(first, first));
    CHECK_OK(setpgid(second, first));
    CHECK_EQ(getpgid(second), first);
    CHECK_OK(kill(-first, SIGTERM));
    CHECK_DIES(first, SIGTERM);
    CHECK_DIES(second, SIGTERM);

    pid_t child = CHECK_OK(fork());
    if (!child) {
        CHECK_EQ(setsid(), getpid());
        CHECK_EQ(getsid(0), getpid());
        CHECK_FAILS(setsid(), EPERM);
        _exit(0);
    }
    CHECK_EXITS(child, 0);
}

CASE(orphans_go_to_a_subreaper)
{
    int status;
    CHECK_OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    pid_t self = getpid(), child = CHECK_OK(fork());
    if (!child) {
        if (CHECK_OK(fork()))
            _exit(0);
        while (getppid() != self)
            usleep(100);
        _exit(4);
    }
    CHECK_EXITS(child, 0);
    CHECK_OK(wait(&status));
    CHECK_EQ(WEXITSTATUS(status), 4);
}

CASE(a_pidfd_signals_and_reports)
{
    pid_t child = start_idler();
    struct pollfd watch = {(int)CHECK_OK(syscall(SYS_pidfd_open, child, 0)), POLLIN, 0};
    CHECK_EQ(poll(&watch, 1, 0), 0);
    CHECK_OK(syscall(SYS_pidfd_send_signal, watch.fd, SIGTERM, NULL, 0));
    CHECK_EQ(poll(&watch, 1, -1), 1);
    CHECK_DIES(child, SIGTERM);
}

HELPER(after_exec)
{
    CHECK_STR(check_argv[0], "chosen name");
    CHECK_STR(check_argv[2], "");
    CHECK_EQ(strlen(check_argv[3]), 100000);
    CHECK_STR(getenv("KEY"), "value");
    CHECK_FAILS(fcntl(20, F_GETFD), EBADF);
    CHECK_OK(fcntl(21, F_GETFD));
    CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL && signal(SIGUSR2, SIG_DFL) == SIG_IGN);
}

SVM_CASE(exec_keeps_and_resets_the_right_things)
{
    static char long_text[200000];
    char *args[] = {"chosen name", "after_exec", "", memset(long_text, 'x', 100000), NULL};
    char *env[] = {"KEY=value", NULL};
    CHECK_OK(dup3(2, 20, O_CLOEXEC));
    CHECK_OK(dup2(2, 21));
    signal(SIGUSR1, _exit);
    signal(SIGUSR2, SIG_IGN);
    pid_t child;
    CHECK_EQ(posix_spawn(&child, "/proc/self/exe", NULL, NULL, args, env), 0);
    CHECK_EXITS(child, 0);
    CHECK_EQ(posix_spawn(&child, "missing", NULL, NULL, args, env), ENOENT);
    memset(long_text, 'x', sizeof long_text - 1);
    CHECK_FAILS(execve("/proc/self/exe", args, env), E2BIG);
}

HELPER(as_interpreter)
{
    CHECK_STR(check_argv[2], "./inner");
    CHECK_STR(check_argv[3], "two words");
    CHECK_STR(check_argv[4], "./outer");
    CHECK_STR(check_argv[5], "last");
}

CASE(scripts_run_through_their_interpreters)
{
    write_program("inner", "#! /proc/self/exe  as_interpreter \nignored");
    write_program("outer", "#!./inner two words");
    pid_t child = CHECK_OK(fork());
    if (!child)
        CHECK_OK(execl("./outer", "dropped", "last", NULL));
    CHECK_EXITS(child, 0);
}

CASE(exec_refuses_what_cannot_run)
{
    write_program("text", "not a program");
    write_program("loop", "#!./loop\n");
    write_program("orphan", "#!./missing\n");
    CHECK_FAILS(execl("./text", "text", NULL), ENOEXEC);
    CHECK_FAILS(execl("./loop", "loop", NULL), ELOOP);
    CHECK_FAILS(execl("./orphan", "orphan", NULL), ENOENT);
    CHECK_FAILS(execl(".", "folder", NULL), EACCES);
    CHECK_OK(chmod("text", 0644));
    CHECK_FAILS(execl("./text", "text", NULL), EACCES);
}

CASE(many_children_come_and_go)
{
    for (int round = 0; round < 300; round++) {
        pid_t child = CHECK_OK(fork());
        if (!child)
            _exit(round % 256);
        CHECK_EXITS(child, round % 256);
    }
}

CASE(the_parent_can_be_asked_about)
{
    CHECK_OK(getpgid(getppid()));
    CHECK_OK(syscall(SYS_sched_getscheduler, getppid()));
}

/* As setpriv does it. */
CASE(capabilities_can_outlast_setuid)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{1 << CAP_SETGID, 1 << CAP_SETGID, 0}};
    if (!geteuid()) {
        CHECK_OK(prctl(PR_SET_KEEPCAPS, 1));
        CHECK_OK(setresuid(1000, 1000, 1000));
        CHECK_FAILS(setgid(1234), EPERM);
        CHECK_OK(syscall(SYS_capset, &header, sets));
        CHECK_OK(setgid(1234));
    }
    CHECK_FAILS(setuid(0), EPERM);
    sets[0].permitted |= 1 << CAP_SETUID;
    CHECK_FAILS(syscall(SYS_capset, &header, sets), EPERM);
}

CASE(privileges_once_dropped_stay_dropped)
{
    if (!geteuid())
        CHECK_OK(setuid(1000));
    CHECK_FAILS(setuid(0), EPERM);
    CHECK_FAILS(setresuid((uid_t)-1, 0, (uid_t)-1), EPERM);
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){10, 20}));
    CHECK_FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){10, 21}), EPERM);
    CHECK_FAILS(setrlimit(RLIMIT_NOFILE, &(struct rlimit){20, 10}), EINVAL);
}

/*
 * A stand-in for a monitor or gateway that has been taken over. In the real jail it tries real
 * targets, all of them the test's own. Each attempt is also made with no jail, where it must work,
 * and under a table that allows it by mistake, where Landlock must refuse it.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "tests/unit/unit.h"
#undef fail /* Check's, where the gateway means cordon's */
#include "vmm/confine.h"

/* The gateway's table is private to its main file. */
int gateway_main(void);
#define main gateway_main
#include "net/gateway/main.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

enum {
    SUCCEEDED,
    REFUSED,
    NOT_CONFINED
};

struct targets {
    char file[32];
    struct sockaddr_in listener;
    int socket; /* more than either process has: one that is ready to connect */
    pid_t process;
};

/* Raw calls, because the sanitizers' wrappers make others, which the jail would end first. */
static long open_file(const struct targets *targets)
{
    return syscall(SYS_openat, AT_FDCWD, targets->file, O_RDONLY);
}

static long open_file_the_old_way(const struct targets *targets)
{
    return syscall(SYS_open, targets->file, O_RDONLY);
}

static long make_socket(const struct targets *targets)
{
    (void)targets;
    return syscall(SYS_socket, AF_INET, SOCK_STREAM, 0);
}

static long connect_socket(const struct targets *targets)
{
    return syscall(SYS_connect, targets->socket, &targets->listener, sizeof targets->listener);
}

static long execute(const struct targets *targets)
{
    (void)targets;
    return syscall(SYS_execve, "/bin/true", (const char *[]){"true", NULL}, (char *[]){NULL});
}

static long trace(const struct targets *targets)
{
    return syscall(SYS_ptrace, PTRACE_SEIZE, targets->process, 0L, 0L);
}

static long signal_process(const struct targets *targets)
{
    return syscall(SYS_kill, targets->process, SIGTERM);
}

static long signal_thread(const struct targets *targets)
{
    return syscall(SYS_tgkill, targets->process, targets->process, SIGTERM);
}

typedef long attempt(const struct targets *targets);

static const struct {
    attempt *make;
    long landlock; /* the version from which it refuses this, or 0 */
} attempts[] = {{open_file, 1},      {open_file_the_old_way, 1},
                {make_socket, 0},    {connect_socket, 4},
                {execute, 1},        {trace, 1},
                {signal_process, 6}, {signal_thread, 6}};

/* It keeps its user, so that nothing else is what refuses. */
static bool confine_carelessly(struct error *error)
{
    static const struct jail_rule careless[] = {
        JAIL_ALLOW(openat), JAIL_ALLOW(open),   JAIL_ALLOW(socket), JAIL_ALLOW(connect),
        JAIL_ALLOW(execve), JAIL_ALLOW(ptrace), JAIL_ALLOW(kill),   JAIL_ALLOW(tgkill)};
    return jail_enter(&(struct jail){careless, ARRAY_COUNT(careless), .keep_user = true}, error);
}

static bool gateway_confine(struct error *error)
{
    return jail_enter(&(struct jail){.rules = rules, .count = ARRAY_COUNT(rules)}, error);
}

/* Returns the stand-in's exit status, or minus the signal that ended it. */
static int stand_in(bool (*confine)(struct error *), attempt *make, const struct targets *targets)
{
    pid_t child = fork();
    if (child == 0) {
        struct error error;
        if (confine && !confine(&error))
            syscall(SYS_exit_group, NOT_CONFINED);
        syscall(SYS_exit_group, make(targets) < 0 ? REFUSED : SUCCEEDED);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static pid_t start_bystander(void)
{
    int ready[2];
    ck_assert_int_eq(pipe(ready), 0);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGTERM, SIG_DFL);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* so that Yama is not what refuses */
        close(ready[1]);
        for (;;)
            pause();
    }
    ck_assert_int_gt(child, 0);
    close(ready[1]);
    ck_assert_int_eq(read(ready[0], &(char){0}, 1), 0);
    close(ready[0]);
    return child;
}

/* The wider of the monitor's two jails. */
static bool confine_monitor(struct error *error)
{
    return monitor_confine(2, error);
}

START_TEST(a_taken_over_process_reaches_nothing)
{
    struct targets targets = {
        .file = "/tmp/cordon-canary-XXXXXX",
        .listener = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}},
        .socket = socket(AF_INET, SOCK_STREAM, 0),
        .process = start_bystander(),
    };
    /* Anyone may read it, so that a change of user is not what refuses. */
    ck_assert_int_eq(fchmod(mkstemp(targets.file), 0644), 0);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t size = sizeof targets.listener;
    ck_assert_int_eq(bind(listener, &targets.listener, size), 0);
    ck_assert_int_eq(listen(listener, 1), 0);
    ck_assert_int_eq(getsockname(listener, &targets.listener, &size), 0);

    int as_monitor = stand_in(confine_monitor, attempts[_i].make, &targets);
    int as_gateway = stand_in(gateway_confine, attempts[_i].make, &targets);
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    bool walled = attempts[_i].landlock && version >= attempts[_i].landlock;
    int careless = walled ? stand_in(confine_carelessly, attempts[_i].make, &targets) : REFUSED;
    int unconfined = stand_in(NULL, attempts[_i].make, &targets);
    unlink(targets.file);
    kill(targets.process, SIGKILL);
    waitpid(targets.process, NULL, 0);

    ck_assert_int_eq(as_monitor, -SIGSYS);
    ck_assert_int_eq(as_gateway, attempts[_i].make == open_file ? REFUSED : -SIGSYS);
    ck_assert_int_eq(careless, REFUSED);
    ck_assert_int_eq(unconfined, SUCCEEDED);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_taken_over_process_reaches_nothing, 0, ARRAY_COUNT(attempts));
}

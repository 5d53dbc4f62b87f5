/* seccomp, and syscall user dispatch. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "tests/linux/streams.h"

/* Gives that verdict on close(1000), and allows all else. */
static long screen_close(unsigned verdict, unsigned flags)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[0])),
        BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, 1000),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, verdict),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
                   &(struct sock_fprog){sizeof code / sizeof code[0], code});
}

CASE(a_filter_fails_a_call_by_its_arguments)
{
    CHECK_OK(screen_close(SECCOMP_RET_ERRNO | EDOM, 0));
    for (int i = 0; i < 100; i++) {
        CHECK_FAILS(close(1000), EDOM);
        CHECK_FAILS(close(1001), EBADF);
    }
    CHECK_EQ(prctl(PR_GET_SECCOMP), SECCOMP_MODE_FILTER);
}

CASE(children_inherit_filters_and_the_sternest_wins)
{
    CHECK_OK(screen_close(SECCOMP_RET_KILL_PROCESS, 0));
    CHECK_OK(screen_close(SECCOMP_RET_ERRNO | EDOM, 0));
    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit(close(1000));
    CHECK_DIES(child, SIGSYS);
}

CASE(a_filter_that_could_run_off_its_end_is_refused)
{
    struct sock_filter code[] = {BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
                                 BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK_FAILS(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){2, code}), EINVAL);
}

static volatile char selector;
static volatile int trapped_call;

static void answer_42(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    selector = SYSCALL_DISPATCH_FILTER_ALLOW;
    trapped_call = info->si_syscall;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = 42;
}

static void answer_trapped_calls(void)
{
    const struct sigaction action = {.sa_sigaction = answer_42, .sa_flags = SA_SIGINFO};
    CHECK_OK(sigaction(SIGSYS, &action, NULL));
}

CASE(a_handler_answers_a_trapped_call)
{
    answer_trapped_calls();
    CHECK_OK(screen_close(SECCOMP_RET_TRAP, 0));
    CHECK_EQ(close(1000), 42);
    CHECK_EQ(trapped_call, SYS_close);
}

CASE(calls_are_dispatched_while_the_selector_says_so)
{
    answer_trapped_calls();
    CHECK_OK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector));
    CHECK_FAILS(close(1000), EBADF);
    selector = SYSCALL_DISPATCH_FILTER_BLOCK;
    CHECK_EQ(close(1000), 42);
}

static void *close_when_told(void *fd)
{
    CHECK_READS(*(int *)fd, "go");
    CHECK_FAILS(close(1000), EDOM);
    return NULL;
}

CASE(a_filter_can_be_given_to_every_thread)
{
    int ends[2];
    pthread_t thread;
    CHECK_OK(pipe(ends));
    CHECK_EQ(pthread_create(&thread, NULL, close_when_told, ends), 0);
    CHECK_EQ(screen_close(SECCOMP_RET_ERRNO | EDOM, SECCOMP_FILTER_FLAG_TSYNC), 0);
    CHECK_WRITES(ends[1], "go");
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

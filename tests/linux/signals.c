/* Signals: delivery, masks, stacks, faults and restarts. */
#include <signal.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>

#include "tests/linux/check.h"

static volatile sig_atomic_t count;
static siginfo_t seen[8];
static char *volatile handler_stack;

static void record(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    (void)context;
    seen[count++ % 8] = *info;
    handler_stack = __builtin_frame_address(0);
}

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), unsigned flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = (int)(SA_SIGINFO | flags)};
    CHECK_OK(sigaction(signal, &action, NULL));
}

static sigset_t mask(int how, int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    CHECK_OK(sigprocmask(how, &set, NULL));
    return set;
}

static void tick_every(long microseconds)
{
    CHECK_OK(
        setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL));
}

CASE(blocked_signals_wait_and_only_real_time_ones_queue)
{
    handle(SIGUSR1, record, 0);
    handle(SIGRTMIN, record, 0);
    mask(SIG_BLOCK, SIGUSR1);
    mask(SIG_BLOCK, SIGRTMIN);
    for (int i = 0; i < 3; i++) {
        CHECK_OK(kill(getpid(), SIGUSR1));
        CHECK_OK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}));
    }
    sigset_t pending;
    CHECK_OK(sigpending(&pending));
    CHECK(sigismember(&pending, SIGUSR1) && !count);
    mask(SIG_UNBLOCK, SIGUSR1);
    CHECK(count == 1 && seen[0].si_code == SI_USER && seen[0].si_pid == getpid());
    mask(SIG_UNBLOCK, SIGRTMIN);
    CHECK(count == 4 && seen[1].si_int == 0 && seen[3].si_int == 2);
}

static void clobber(int signal, siginfo_t *info, void *context)
{
    record(signal, info, context);
    __asm__ volatile("pcmpeqd %%xmm7, %%xmm7" : : : "xmm7");
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vzeroall");
}

SVM_CASE(a_busy_loop_is_interrupted_with_its_registers_intact)
{
    const long before[4] = {1, 2, 3, 4};
    long after[4] = {1, 2, 3, 4};
    handle(SIGALRM, clobber, 0);
    tick_every(1000);
    if (__builtin_cpu_supports("avx"))
        __asm__ volatile("vmovdqu %1, %%ymm7; 1: cmpl $20, %2; jb 1b; vmovdqu %%ymm7, %0"
                         : "=m"(after)
                         : "m"(before), "m"(count)
                         : "xmm7");
    __asm__ volatile("movdqu %1, %%xmm7; 1: cmpl $40, %2; jb 1b; movdqu %%xmm7, %0"
                     : "+m"(after)
                     : "m"(before), "m"(count)
                     : "xmm7");
    CHECK(!memcmp(before, after, sizeof after));
}

SVM_CASE(no_interrupt_is_lost_among_system_calls)
{
    pid_t self = getpid();
    handle(SIGALRM, record, 0);
    for (int round = 1; round <= 200; round++) {
        CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 100 + round}}, NULL));
        for (int i = 0; i < round / 2; i++)
            CHECK_EQ(getpid(), self);
        while (count < round)
            continue;
    }
}

static int feed[2];

static void feed_on_third(int signal, siginfo_t *info, void *context)
{
    record(signal, info, context);
    if (count == 3)
        CHECK_EQ(write(feed[1], "x", 1), 1);
}

CASE(calls_restart_only_when_asked)
{
    char byte;
    CHECK_OK(pipe(feed));
    handle(SIGALRM, feed_on_third, SA_RESTART);
    tick_every(2000);
    CHECK_EQ(read(feed[0], &byte, 1), 1);
    struct timespec left = {0};
    CHECK_FAILS(nanosleep(&(struct timespec){100, 0}, &left), EINTR);
    CHECK(left.tv_sec > 50);
    handle(SIGALRM, record, 0);
    CHECK_FAILS(read(feed[0], &byte, 1), EINTR);
}

CASE(sigsuspend_swaps_the_mask_for_the_wait_alone)
{
    sigset_t none, now;
    sigemptyset(&none);
    handle(SIGUSR1, record, SA_RESETHAND);
    mask(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    CHECK_FAILS(sigsuspend(&none), EINTR);
    CHECK_OK(sigprocmask(SIG_BLOCK, NULL, &now));
    CHECK(count == 1 && sigismember(&now, SIGUSR1));
    CHECK(signal(SIGUSR1, SIG_IGN) == SIG_DFL);
}

CASE(sigtimedwait_takes_a_signal_or_times_out)
{
    siginfo_t info;
    sigset_t set = mask(SIG_BLOCK, SIGALRM);
    CHECK_FAILS(sigtimedwait(&set, &info, &(struct timespec){0, 1000000}), EAGAIN);
    tick_every(1000);
    CHECK_EQ(sigwaitinfo(&set, &info), SIGALRM);
}

static void leave(int signal, siginfo_t *info, void *context)
{
    (void)info;
    (void)context;
    _exit(signal);
}

CASE(handlers_run_on_the_alternate_stack)
{
    static char stack[65536];
    CHECK_FAILS(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = 100}, NULL), ENOMEM);
    CHECK_OK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL));
    handle(SIGUSR1, record, SA_ONSTACK);
    raise(SIGUSR1);
    CHECK(handler_stack > stack && handler_stack < stack + sizeof stack);

    for (unsigned flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        handle(SIGSEGV, leave, flags);
        pid_t child = CHECK_OK(fork());
        if (!child)
            __asm__ volatile("xor %esp, %esp; push %rax");
        CHECK_EQ(check_wait(child) & ~WCOREFLAG, flags ? W_EXITCODE(SIGSEGV, 0) : SIGSEGV);
    }
}

static void skip_two_bytes(int signal, siginfo_t *info, void *context)
{
    record(signal, info, context);
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

SVM_CASE(faults_become_signals_whose_handlers_can_resume)
{
    handle(SIGILL, skip_two_bytes, 0);
    handle(SIGFPE, skip_two_bytes, 0);
    handle(SIGSEGV, skip_two_bytes, 0);
    handle(SIGTRAP, record, 0);
    __asm__ volatile("ud2");
    __asm__ volatile("xor %%ecx, %%ecx; div %%ecx" : : : "rax", "rcx", "rdx");
    __asm__ volatile("mov (%%rax), %%eax" : : "a"(8L));
    __asm__ volatile("hlt; nop");
    __asm__ volatile("int3" : : : "memory");
    CHECK_EQ(count, 5);
    CHECK_EQ(seen[0].si_signo, SIGILL);
    CHECK(seen[1].si_signo == SIGFPE && seen[1].si_code == FPE_INTDIV);
    CHECK(seen[2].si_signo == SIGSEGV && seen[2].si_addr == (void *)8);
    CHECK_EQ(seen[3].si_signo, SIGSEGV);
    CHECK_EQ(seen[4].si_signo, SIGTRAP);
}

CASE(a_blocked_fault_still_kills)
{
    handle(SIGILL, record, 0);
    mask(SIG_BLOCK, SIGILL);
    pid_t child = CHECK_OK(fork());
    if (!child)
        __builtin_trap();
    CHECK_DIES(child, SIGILL);
}

CASE(bad_arguments_are_refused)
{
    struct sigaction action = {.sa_handler = SIG_IGN};
    CHECK_FAILS(sigaction(SIGKILL, &action, NULL), EINVAL);
    CHECK_FAILS(kill(getpid(), 65), EINVAL);
    CHECK_FAILS(kill(INT_MAX, 0), ESRCH);
    CHECK_FAILS(tgkill(getpid(), INT_MAX, 0), ESRCH);
}

/* ptrace, and reaching into another process's memory. */
#include <stddef.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/utsname.h>

#include "tests/linux/streams.h"

#define CHECK_STOPS(pid, code) CHECK_EQ(next_status(pid), (code) << 8 | 0x7f)
#define EVENT(event)           (SIGTRAP | (event) << 8)
#define DEBUG_REGISTER(number) offsetof(struct user, u_debugreg[number])

static volatile long shared_word = 7;

static int next_status(pid_t pid)
{
    int status;
    CHECK_EQ(waitpid(pid, &status, __WALL), pid);
    return status;
}

/* A child that is traced and stopped, and will then exit with what `body` returns. */
static pid_t start_traced(int (*body)(void))
{
    pid_t child = CHECK_OK(fork());
    if (!child) {
        CHECK_OK(ptrace(PTRACE_TRACEME, 0, 0, 0));
        kill(getpid(), SIGSTOP);
        _exit(body());
    }
    CHECK_STOPS(child, SIGSTOP);
    return child;
}

static struct user_regs_struct registers_of(pid_t pid)
{
    struct user_regs_struct registers;
    CHECK_OK(ptrace(PTRACE_GETREGS, pid, 0, &registers));
    return registers;
}

static void go_on(pid_t pid, int signal)
{
    CHECK_OK(ptrace(PTRACE_CONT, pid, 0, signal));
}

__attribute__((noinline)) static int read_word(void)
{
    return (int)shared_word;
}

CASE(a_tracer_reads_and_writes_memory)
{
    pid_t child = start_traced(read_word);
    CHECK_EQ(ptrace(PTRACE_PEEKDATA, child, &shared_word, 0), 7);
    CHECK_FAILS(ptrace(PTRACE_PEEKDATA, child, 8, 0), EIO);
    CHECK_OK(ptrace(PTRACE_POKEDATA, child, &shared_word, 8));

    long word;
    struct iovec local = {&word, sizeof word}, remote = {(void *)&shared_word, sizeof word};
    CHECK_EQ(process_vm_readv(child, &local, 1, &remote, 1, 0), sizeof word);
    CHECK_EQ(word++, 8);
    CHECK_EQ(process_vm_writev(child, &local, 1, &remote, 1, 0), sizeof word);

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", child);
    int memory = CHECK_OK(open(path, O_RDWR));
    CHECK_EQ(pread(memory, &word, sizeof word, (off_t)&shared_word), sizeof word);
    CHECK_EQ(word++, 9);
    CHECK_EQ(pwrite(memory, &word, sizeof word, (off_t)&shared_word), sizeof word);

    go_on(child, 0);
    CHECK_EXITS(child, 10);
    CHECK_EQ(shared_word, 7);
}

SVM_CASE(a_breakpoint_stops_only_the_tracee)
{
    pid_t child = start_traced(read_word);
    long code = ptrace(PTRACE_PEEKTEXT, child, read_word, 0);
    CHECK_OK(ptrace(PTRACE_POKETEXT, child, read_word, (code & ~0xffL) | 0xcc));
    CHECK_EQ(read_word(), 7);
    go_on(child, 0);
    CHECK_STOPS(child, SIGTRAP);

    struct user_regs_struct registers = registers_of(child);
    CHECK_EQ(--registers.rip, read_word);
    CHECK_OK(ptrace(PTRACE_POKETEXT, child, read_word, code));
    CHECK_OK(ptrace(PTRACE_SETREGS, child, 0, &registers));
    go_on(child, 0);
    CHECK_EXITS(child, 7);
}

static int ask_for_parent(void)
{
    return getppid() > 1;
}

SVM_CASE(stepping_passes_through_system_calls)
{
    /* The guest's kernel rewrites a busy call site, and the child inherits that. */
    for (int i = 0; i < 100; i++)
        ask_for_parent();
    pid_t child = start_traced(ask_for_parent);

    int status, steps = 0;
    do {
        CHECK(registers_of(child).rip < 1UL << 47 && ++steps < 10000);
        CHECK_OK(ptrace(PTRACE_SINGLESTEP, child, 0, 0));
        status = next_status(child);
    } while (status == W_STOPCODE(SIGTRAP));
    CHECK_EQ(status, W_EXITCODE(1, 0));
    CHECK(steps > 8);
}

static int write_word(void)
{
    shared_word = 8;
    return 0;
}

SVM_CASE(a_watchpoint_sees_a_write)
{
    const long first_on_write_of_8_bytes = 1 | 1 << 16 | 2 << 18;
    pid_t child = start_traced(write_word);
    CHECK_OK(ptrace(PTRACE_POKEUSER, child, DEBUG_REGISTER(0), &shared_word));
    CHECK_OK(ptrace(PTRACE_POKEUSER, child, DEBUG_REGISTER(7), first_on_write_of_8_bytes));
    go_on(child, 0);
    CHECK_STOPS(child, SIGTRAP);

    write_word();
    CHECK_EQ(ptrace(PTRACE_PEEKUSER, child, DEBUG_REGISTER(6), 0) & 0xf, 1);
    CHECK_EQ(ptrace(PTRACE_PEEKDATA, child, &shared_word, 0), 8);
    go_on(child, 0);
    CHECK_EXITS(child, 0);
}

static int close_nothing(void)
{
    return close(1000);
}

CASE(a_tracer_sees_and_changes_system_calls)
{
    pid_t child = start_traced(close_nothing);
    CHECK_OK(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD));
    CHECK_OK(ptrace(PTRACE_SYSCALL, child, 0, 0));
    CHECK_STOPS(child, SIGTRAP | 0x80);

    struct __ptrace_syscall_info info;
    CHECK_OK(ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof info, &info));
    CHECK_EQ(info.op, PTRACE_SYSCALL_INFO_ENTRY);
    CHECK_EQ(info.entry.nr, SYS_close);
    CHECK_EQ(info.entry.args[0], 1000);

    CHECK_OK(ptrace(PTRACE_SYSCALL, child, 0, 0));
    CHECK_STOPS(child, SIGTRAP | 0x80);
    CHECK_EQ(registers_of(child).rax, -EBADF);
    CHECK_OK(ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rax), 42));
    go_on(child, 0);
    CHECK_EXITS(child, 42);
}

static int signal_self_twice(void)
{
    kill(getpid(), SIGTERM);
    kill(getpid(), SIGWINCH);
    return 0;
}

CASE(a_tracer_cancels_and_changes_signals)
{
    pid_t child = start_traced(signal_self_twice);
    go_on(child, 0);
    CHECK_STOPS(child, SIGTERM);
    siginfo_t info;
    CHECK_OK(ptrace(PTRACE_GETSIGINFO, child, 0, &info));
    CHECK_EQ(info.si_pid, child);

    go_on(child, 0);
    CHECK_STOPS(child, SIGWINCH);
    go_on(child, SIGUSR1);
    CHECK_DIES(child, SIGUSR1);
}

HELPER(exit_with_3)
{
    exit(3);
}

static int fork_and_exec(void)
{
    pid_t child = fork();
    if (!child)
        execl("/proc/self/exe", "any", "exit_with_3", NULL);
    return WEXITSTATUS(check_wait(child));
}

CASE(children_are_followed_through_exec_and_exit)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    pid_t child = start_traced(fork_and_exec);
    CHECK_OK(ptrace(PTRACE_SETOPTIONS, child, 0,
                    PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT));
    go_on(child, 0);
    CHECK_STOPS(child, EVENT(PTRACE_EVENT_FORK));

    long message;
    CHECK_OK(ptrace(PTRACE_GETEVENTMSG, child, 0, &message));
    pid_t grandchild = (pid_t)message;
    CHECK_STOPS(grandchild, SIGSTOP);
    go_on(grandchild, 0);
    CHECK_STOPS(grandchild, EVENT(PTRACE_EVENT_EXEC));
    go_on(grandchild, 0);
    CHECK_STOPS(grandchild, EVENT(PTRACE_EVENT_EXIT));
    CHECK_OK(ptrace(PTRACE_GETEVENTMSG, grandchild, 0, &message));
    CHECK_EQ(message, W_EXITCODE(3, 0));
    go_on(grandchild, 0);
    CHECK_EXITS(grandchild, 3);

    CHECK_OK(ptrace(PTRACE_DETACH, child, 0, 0));
    CHECK_EXITS(child, 3);
}

CASE(attaching_does_not_cut_a_wait_short)
{
    int ends[2];
    CHECK_OK(pipe(ends));
    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, PATIENCE_MS));

    for (int round = 0; round < 3; round++) {
        usleep(10000);
        CHECK_OK(ptrace(PTRACE_ATTACH, child, 0, 0));
        CHECK_STOPS(child, SIGSTOP);
        CHECK_FAILS(ptrace(PTRACE_ATTACH, child, 0, 0), EPERM);
        CHECK_OK(ptrace(PTRACE_DETACH, child, 0, 0));
    }
    CHECK_FAILS(ptrace(PTRACE_CONT, child, 0, 0), ESRCH);
    CHECK_WRITES(ends[1], "x");
    CHECK_EXITS(child, 1);
}

CASE(a_seized_process_reports_job_control)
{
    pid_t child = CHECK_OK(fork());
    if (!child)
        _exit(pause());
    CHECK_OK(ptrace(PTRACE_SEIZE, child, 0, 0));
    CHECK_OK(ptrace(PTRACE_INTERRUPT, child, 0, 0));
    CHECK_STOPS(child, EVENT(PTRACE_EVENT_STOP));
    go_on(child, 0);

    CHECK_OK(kill(child, SIGSTOP));
    CHECK_STOPS(child, SIGSTOP);
    go_on(child, SIGSTOP);
    CHECK_STOPS(child, SIGSTOP | PTRACE_EVENT_STOP << 8);
    CHECK_OK(ptrace(PTRACE_LISTEN, child, 0, 0));
    CHECK_OK(kill(child, SIGCONT));
    CHECK_STOPS(child, EVENT(PTRACE_EVENT_STOP));

    CHECK_OK(kill(child, SIGKILL));
    CHECK_DIES(child, SIGKILL);
}

CASE(secret_memory_is_hidden_from_other_processes)
{
    /* Before 6.5, Linux has it only if it was booted so. */
    int fd = (int)syscall(SYS_memfd_secret, 0);
    struct utsname system;
    CHECK_OK(uname(&system));
    if (fd < 0 && errno == ENOSYS && !strstr(system.release, "cordon")) {
        puts("this host has no memfd_secret");
        return;
    }

    CHECK_OK(ftruncate(fd, 4096));
    char byte, *secret = CHECK_OK(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
    *secret = 1;
    CHECK_FAILS(read(fd, &byte, 1), EINVAL);
    CHECK_FAILS(
        process_vm_readv(getpid(), &(struct iovec){&byte, 1}, 1, &(struct iovec){secret, 1}, 1, 0),
        EFAULT);
}

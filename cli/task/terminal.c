#include "cli/task/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "cli/task/task.h"

#define UNREAD_KEYS_MAX MIB

static void pass_keys_on(void *context, int events)
{
    (void)events;
    struct task *task = context;
    struct terminal *terminal = &task->terminal;
    char keys[4096];
    ssize_t size = read(terminal->keys.fd, keys, sizeof keys);
    if (size > 0) {
        /* What does not fit is dropped, as by any terminal whose program does not read. */
        (void)!write(terminal->pipe, keys, (size_t)size);
    } else if (size < 0 ? errno != EAGAIN && errno != EINTR : (events & POLLHUP) != 0) {
        terminal_give_back(task);
        terminal->relayed = false;
        close(terminal->pipe);
    }
}

bool terminal_relay(struct task *task, int *input)
{
    struct terminal *terminal = &task->terminal;
    int ends[2];
    if (!isatty(*input))
        return true;
    if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[1], F_SETFL, O_NONBLOCK) != 0)
        return fail_errno(&task->error, "cannot make a pipe for the terminal");
    fcntl(ends[1], F_SETPIPE_SZ, (int)UNREAD_KEYS_MAX); /* the default size will do if need be */
    terminal->relayed = true;
    terminal->pipe = ends[1];
    terminal->keys = (struct watch){.fd = *input, .ready = pass_keys_on, .context = task};
    loop_add(&task->loop, &terminal->keys);
    *input = ends[0];
    return true;
}

static void make_raw(const struct terminal *terminal)
{
    struct termios raw = terminal->usual;
    raw.c_iflag &= ~(tcflag_t)(ICRNL | INLCR | IGNCR | ISTRIP | IXON);
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO | ECHONL | IEXTEN);
    raw.c_lflag |= ISIG; /* for Ctrl-\ and Ctrl-Z, which stay the host's */
    raw.c_cc[VINTR] = _POSIX_VDISABLE;
    raw.c_cc[VQUIT] = CQUIT;
    /* A read never waits, even if another process took the key that poll saw. */
    raw.c_cc[VMIN] = raw.c_cc[VTIME] = 0;
    tcsetattr(terminal->keys.fd, TCSANOW, &raw);
}

/* In the background, stops as any program does that wants the terminal, and the guest with it. */
static bool reach_foreground(struct task *task)
{
    pid_t owner = tcgetpgrp(task->terminal.keys.fd);
    if (owner < 0 || owner == getpgrp())
        return true;
    terminal_suspend(task);
    return false; /* SIGCONT brings another try */
}

void terminal_take(struct task *task)
{
    struct terminal *terminal = &task->terminal;
    if (!terminal->relayed || !task->monitor.wants_input || terminal->lent || terminal->raw ||
        task_has_ended(task) || !reach_foreground(task) ||
        tcgetattr(terminal->keys.fd, &terminal->usual) != 0)
        return;
    make_raw(terminal);
    terminal->raw = true;
    terminal->keys.events = POLLIN;
}

void terminal_give_back(struct task *task)
{
    struct terminal *terminal = &task->terminal;
    if (terminal->raw)
        tcsetattr(terminal->keys.fd, TCSANOW, &terminal->usual);
    terminal->raw = false;
    terminal->keys.events = 0;
}

void terminal_lend(struct task *task, bool lent)
{
    task->terminal.lent = lent;
    terminal_give_back(task);
    if (task->booted && !task_has_ended(task)) {
        monitor_hold_streams(&task->monitor, lent);
        task_notice_monitor(task);
    }
}

struct winsize terminal_size(const struct task *task)
{
    struct winsize size = {0};
    int fd = task->terminal.relayed ? STDIN_FILENO : STDOUT_FILENO;
    ioctl(fd, TIOCGWINSZ, &size);
    return size;
}

void terminal_refresh(struct task *task)
{
    if (!task->booted || task_has_ended(task))
        return;
    if (task->terminal.raw)
        make_raw(&task->terminal); /* after SIGSTOP, the shell has put its own modes back */
    terminal_take(task);
    struct winsize size = terminal_size(task);
    if (size.ws_row)
        monitor_resize(&task->monitor, size.ws_row, size.ws_col);
}

static void signal_monitor(const struct task *task, int number)
{
    if (task->monitor.pid > 0)
        kill(task->monitor.pid, number);
}

void terminal_suspend(struct task *task)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    terminal_give_back(task);
    signal_monitor(task, SIGSTOP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    signal_monitor(task, SIGCONT);
}

/*
 * A terminal as the task's stdin. The guest edits and echoes lines itself, so the host's terminal
 * is made raw, but only once the guest asks for input: until then Ctrl-C ends the task, and what is
 * typed ahead is left for the shell.
 *
 * The launcher carries the keys to the monitor through a pipe. It never stops reading, so Ctrl-\
 * works whatever the guest does, and it can lend the keyboard to a prompt.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "launcher/task/task.h"

#define UNREAD_KEYS_MAX MIB

static void pass_keys_on(void *context)
{
    struct task *task = context;
    struct terminal *terminal = &task->terminal;
    char keys[4096];
    ssize_t size = read(terminal->keys.fd, keys, sizeof keys);
    if (size > 0) {
        /* What does not fit is dropped, as by any terminal whose program does not read. */
        (void)!write(terminal->pipe, keys, (size_t)size);
    } else if (size < 0 ? errno != EAGAIN && errno != EINTR : terminal->keys.happened & POLLHUP) {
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
    loop_watch(&task->loop, &terminal->keys, *input, 0, pass_keys_on, task);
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

void terminal_take(struct task *task)
{
    struct terminal *terminal = &task->terminal;
    if (!terminal->relayed || !task->monitor.heard[MESSAGE_WANTS_INPUT] || terminal->lent ||
        terminal->keys.events || task->ending.by)
        return;
    /* In the background it stops, as any program does that wants the terminal, until SIGCONT. */
    pid_t owner = tcgetpgrp(terminal->keys.fd);
    if (owner >= 0 && owner != getpgrp()) {
        terminal_suspend(task);
    } else if (tcgetattr(terminal->keys.fd, &terminal->usual) == 0) {
        make_raw(terminal);
        terminal->keys.events = POLLIN;
    }
}

void terminal_give_back(struct task *task)
{
    if (task->terminal.keys.events)
        tcsetattr(task->terminal.keys.fd, TCSANOW, &task->terminal.usual);
    task->terminal.keys.events = 0;
}

void terminal_lend(struct task *task, bool lent)
{
    task->terminal.lent = lent;
    terminal_give_back(task);
    if (task->booted && !task->ending.by) {
        monitor_hold_streams(&task->monitor, lent);
        task_hear_monitor(task);
    }
}

struct console_size terminal_size(const struct task *task)
{
    struct winsize size = {0};
    ioctl(task->terminal.relayed ? STDIN_FILENO : STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct console_size){size.ws_row, size.ws_col};
}

void terminal_refresh(struct task *task)
{
    if (!task->booted || task->ending.by)
        return;
    if (task->terminal.keys.events)
        make_raw(&task->terminal); /* after SIGSTOP, the shell has put its own modes back */
    terminal_take(task);
    struct console_size size = terminal_size(task);
    if (size.rows)
        monitor_resize(&task->monitor, size);
}

void terminal_suspend(struct task *task)
{
    pid_t monitor = task->monitor.pid;
    sigset_t stop = {0};
    sigaddset(&stop, SIGTSTP);
    terminal_give_back(task);
    if (monitor)
        kill(monitor, SIGSTOP);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    if (monitor)
        kill(monitor, SIGCONT);
}

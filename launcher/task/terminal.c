#include "launcher/task/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define UNREAD_KEYS_MAX MIB

static bool is_raw(const struct terminal *terminal)
{
    return terminal->keys.events != 0;
}

static bool guest_is_running(const struct terminal *terminal)
{
    return terminal->life->booted && !life_has_ended(terminal->life);
}

/* `size` is what read returned. A raw read gives 0 too when another process took the key. */
static bool has_hung_up(const struct terminal *terminal, ssize_t size)
{
    if (size < 0)
        return errno != EAGAIN && errno != EINTR;
    return size == 0 && (terminal->keys.happened & POLLHUP);
}

static void pass_keys_on(void *context)
{
    struct terminal *terminal = context;
    char keys[4096];
    ssize_t size = read(terminal->keys.fd, keys, sizeof keys);

    if (size > 0) {
        /* What does not fit is dropped, as by any terminal whose program does not read. */
        (void)!write(terminal->pipe, keys, (size_t)size);
    } else if (has_hung_up(terminal, size)) {
        terminal_give_back(terminal);
        terminal->relayed = false;
        close(terminal->pipe);
    }
}

bool terminal_relay(struct terminal *terminal, int *input, struct error *error)
{
    if (!isatty(*input))
        return true;

    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return fail_errno(error, "cannot make a pipe for the terminal");
    if (fcntl(ends[1], F_SETFL, O_NONBLOCK) != 0)
        return fail_errno(error, "cannot set up the pipe for the terminal");
    fcntl(ends[1], F_SETPIPE_SZ, (int)UNREAD_KEYS_MAX); /* the default size will do if need be */

    terminal->relayed = true;
    terminal->pipe = ends[1];
    loop_watch(&terminal->life->loop, &terminal->keys, *input, 0, pass_keys_on, terminal);
    *input = ends[0];
    return true;
}

static void make_raw(const struct terminal *terminal)
{
    struct termios raw = terminal->usual;
    raw.c_iflag &= ~(tcflag_t)(ICRNL | INLCR | IGNCR | ISTRIP | IXON);
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO | ECHONL | IEXTEN);

    /* Ctrl-C is the guest's now. Ctrl-\ and Ctrl-Z stay the host's. */
    raw.c_lflag |= ISIG;
    raw.c_cc[VINTR] = _POSIX_VDISABLE;
    raw.c_cc[VQUIT] = CQUIT;

    /* A read never waits, even if another process took the key that poll saw. */
    raw.c_cc[VMIN] = 0;
    raw.c_cc[VTIME] = 0;
    tcsetattr(terminal->keys.fd, TCSANOW, &raw);
}

void terminal_take(struct terminal *terminal)
{
    bool is_wanted = terminal->relayed && terminal->monitor->heard[MESSAGE_WANTS_INPUT];
    if (!is_wanted || terminal->lent || is_raw(terminal) || life_has_ended(terminal->life))
        return;

    /* In the background it stops, as any program does that wants the terminal, until SIGCONT. */
    pid_t owner = tcgetpgrp(terminal->keys.fd);
    if (owner >= 0 && owner != getpgrp()) {
        terminal_suspend(terminal);
        return;
    }

    if (tcgetattr(terminal->keys.fd, &terminal->usual) != 0)
        return;
    make_raw(terminal);
    terminal->keys.events = POLLIN;
}

void terminal_give_back(struct terminal *terminal)
{
    if (is_raw(terminal))
        tcsetattr(terminal->keys.fd, TCSANOW, &terminal->usual);
    terminal->keys.events = 0;
}

void terminal_lend(struct terminal *terminal, bool lent)
{
    terminal->lent = lent;
    terminal_give_back(terminal);
    if (!guest_is_running(terminal))
        return;

    /* This reads the monitor's channel, so poll will not show what else the monitor has said. */
    monitor_hold_streams(terminal->monitor, lent);
    terminal->monitor_watch->deadline = loop_now();

    if (!terminal->monitor->heard[MESSAGE_ENDED])
        terminal_take(terminal);
}

struct console_size terminal_size(const struct terminal *terminal)
{
    struct winsize size = {0};
    ioctl(terminal->relayed ? STDIN_FILENO : STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct console_size){.rows = size.ws_row, .columns = size.ws_col};
}

void terminal_refresh(struct terminal *terminal)
{
    if (!guest_is_running(terminal))
        return;

    if (is_raw(terminal))
        make_raw(terminal); /* after SIGSTOP, the shell has put its own modes back */
    terminal_take(terminal);

    struct console_size size = terminal_size(terminal);
    if (size.rows)
        monitor_resize(terminal->monitor, size);
}

void terminal_suspend(struct terminal *terminal)
{
    pid_t monitor = terminal->monitor->pid;
    terminal_give_back(terminal);
    if (monitor)
        kill(monitor, SIGSTOP);

    /* The signal is blocked, so the launcher stops where it is unblocked, until SIGCONT. */
    raise(SIGTSTP);
    signal_mask(SIG_UNBLOCK, SIGTSTP);
    signal_mask(SIG_BLOCK, SIGTSTP);

    if (monitor)
        kill(monitor, SIGCONT);
}

/* Pseudoterminals: the line discipline and job control. */
#include <pty.h>
#include <termios.h>

#include "tests/linux/streams.h"

static int master, slave;
static struct termios mode;

static void open_terminal(void)
{
    CHECK_OK(openpty(&master, &slave, NULL, NULL, NULL));
    CHECK_OK(tcgetattr(slave, &mode));
}

/* Output may come in pieces. */
static void check_screen(const char *expected)
{
    char text[256] = "";
    for (size_t size = 0; size < strlen(expected);) {
        await(master, POLLIN);
        size += (size_t)CHECK_OK(read(master, text + size, strlen(expected) - size));
    }
    CHECK_STR(text, expected);
}

/* Returns 0 in a child that leads a session on the terminal. */
static pid_t start_session(void)
{
    open_terminal();
    pid_t child = CHECK_OK(fork());
    if (!child) {
        close(master);
        CHECK_OK(setsid());
        CHECK_FAILS(open("/dev/tty", O_RDWR), ENXIO);
        CHECK_OK(ioctl(slave, TIOCSCTTY, 0));
        signal(SIGINT, SIG_DFL);
        signal(SIGHUP, SIG_DFL);
        CHECK_WRITES(CHECK_OK(open("/dev/tty", O_RDWR)), "ready");
    } else {
        check_screen("ready");
    }
    return child;
}

CASE(terminal_has_a_name)
{
    open_terminal();
    CHECK(isatty(master) && isatty(slave));
    CHECK_STR(ttyname(slave), ptsname(master));
    int locked = CHECK_OK(posix_openpt(O_RDWR));
    CHECK_FAILS(open(ptsname(locked), O_RDWR | O_NOCTTY), EIO);
}

CASE(lines_are_edited_and_echoed)
{
    open_terminal();
    CHECK_WRITES(master, "ax\177b cd\027e\rno\025\001\026\003\n");
    CHECK_READS(slave, "ab e\n");
    CHECK_READS(slave, "\001\003\n");
    check_screen("ax\b \bb cd\b \b\b \be\r\nno\b \b\b \b^A^\b^C\r\n");
}

CASE(end_of_file_ends_a_read)
{
    open_terminal();
    CHECK_WRITES(master, "ab\004\004c\n");
    CHECK_READS(slave, "ab");
    CHECK_READS(slave, "");
    CHECK_READS(slave, "c\n");
}

CASE(overlong_line_is_cut)
{
    static char line[6000];
    open_terminal();
    mode.c_lflag &= ~(tcflag_t)ECHO;
    CHECK_OK(tcsetattr(slave, TCSANOW, &mode));
    memset(line, 'x', sizeof line);
    line[sizeof line - 1] = '\n';
    CHECK_EQ(write(master, line, sizeof line), sizeof line);
    CHECK_EQ(read(slave, line, sizeof line), 4096);
    CHECK_EQ(line[4095], '\n');
}

CASE(output_is_processed)
{
    open_terminal();
    mode.c_oflag |= XTABS;
    CHECK_OK(tcsetattr(slave, TCSANOW, &mode));
    CHECK_WRITES(slave, "a\nbc\td");
    check_screen("a\r\nbc      d");
}

CASE(raw_reads_follow_vmin_and_vtime)
{
    open_terminal();
    cfmakeraw(&mode);
    mode.c_cc[VMIN] = 0;
    CHECK_OK(tcsetattr(slave, TCSANOW, &mode));
    CHECK_READS(slave, "");
    mode.c_cc[VMIN] = 9;
    mode.c_cc[VTIME] = 1;
    CHECK_OK(tcsetattr(slave, TCSANOW, &mode));
    CHECK_WRITES(master, "\003\r\177");
    CHECK_READS(slave, "\003\r\177");
    CHECK_EQ(events_now(master), POLLOUT);
}

CASE(raw_input_is_never_dropped)
{
    static char block[4096];
    open_terminal();
    cfmakeraw(&mode);
    CHECK_OK(tcsetattr(slave, TCSANOW, &mode));
    for (size_t left = fill(master); left;)
        left -= (size_t)CHECK_OK(read(slave, block, sizeof block));
    CHECK_EQ(events_now(slave), POLLOUT);
}

CASE(master_sees_the_last_close)
{
    open_terminal();
    CHECK_WRITES(slave, "bye");
    close(slave);
    check_screen("bye");
    CHECK_FAILS(read(master, &(char){0}, 1), EIO);
    CHECK(events_now(master) & POLLHUP);
}

CASE(control_c_interrupts_the_foreground)
{
    pid_t child = start_session();
    if (!child)
        _exit(pause());
    CHECK_EQ(tcgetpgrp(master), child);
    CHECK_WRITES(master, "\003");
    CHECK_DIES(child, SIGINT);
}

CASE(closing_the_master_hangs_up)
{
    pid_t child = start_session();
    if (!child)
        _exit(pause());
    close(master);
    CHECK_DIES(child, SIGHUP);
    CHECK_READS(slave, "");
    CHECK_FAILS(write(slave, "x", 1), EIO);
}

CASE(resizing_signals_the_foreground)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGWINCH);
    CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
    pid_t child = start_session();
    struct winsize size = {.ws_row = 30};
    if (!child) {
        CHECK_EQ(sigwaitinfo(&set, NULL), SIGWINCH);
        CHECK_OK(ioctl(slave, TIOCGWINSZ, &size));
        _exit(size.ws_row);
    }
    CHECK_OK(ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_row = 42}));
    CHECK_EXITS(child, 42);
}

CASE(background_reader_stops_until_it_is_in_the_foreground)
{
    pid_t leader = start_session();
    if (leader) {
        CHECK_WRITES(master, "line\n");
        CHECK_EXITS(leader, 0);
        return;
    }
    signal(SIGTTIN, SIG_DFL);
    pid_t job = CHECK_OK(fork());
    if (!job) {
        CHECK_OK(setpgid(0, 0));
        CHECK_READS(slave, "line\n");
        _exit(0);
    }
    int status;
    CHECK_OK(waitpid(job, &status, WUNTRACED));
    CHECK_EQ(status, W_STOPCODE(SIGTTIN));
    CHECK_OK(tcsetpgrp(slave, job));
    CHECK_OK(kill(job, SIGCONT));
    CHECK_EXITS(job, 0);
    _exit(0);
}

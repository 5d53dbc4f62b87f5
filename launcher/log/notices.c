#include "launcher/log/notices.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define NOTICES_MAX     20
#define NOTICE_SIZE_MAX 4096

/* After one failure nothing more is tried, since each try would stall the loop again. */
static void flush(struct notices *notices)
{
    if (notices->held)
        return;

    char *rest = notices->waiting.data;
    while (rest && !notices->muted) {
        const char *line = strsep(&rest, "\n");
        if (*line && !notice_say("%s", line))
            notices->muted = true;
    }
    buffer_free(&notices->waiting);
}

void notices_show_always(struct notices *notices, const char *line)
{
    buffer_printf(&notices->waiting, "%.*s\n", NOTICE_SIZE_MAX, line);
    flush(notices);
}

void notices_show(struct notices *notices, const char *lines)
{
    if (!notices->shown)
        notices->shown = json_object();

    bool is_repeat = json_object_get(notices->shown, lines) != NULL;
    if (notices->muted || is_repeat || json_object_size(notices->shown) == NOTICES_MAX) {
        notices->not_shown++;
        return;
    }

    json_object_set_new_nocheck(notices->shown, lines, json_true());
    notices_show_always(notices, lines);
}

void notices_hold(struct notices *notices, bool held)
{
    notices->held = held;
    flush(notices);
}

static void interrupt(int number)
{
    (void)number;
}

/* Whoever shares the descriptor may have made it non-blocking. Then the wait is in poll. */
static ssize_t write_or_wait(int fd, const void *bytes, size_t size)
{
    for (;;) {
        ssize_t written = write(fd, bytes, size);
        if (written >= 0 || errno != EAGAIN)
            return written;

        struct pollfd room = {.fd = fd, .events = POLLOUT};
        if (poll(&room, 1, -1) <= 0)
            return -1;
    }
}

/*
 * The descriptor's flags are shared with other processes, so it cannot be made non-blocking. An
 * alarm interrupts the write instead. The alarm repeats, in case the first comes too soon.
 */
static ssize_t write_or_give_up(int fd, const void *bytes, size_t size)
{
    struct sigaction old_action;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, &old_action);
    sigset_t old_mask = signal_mask(SIG_UNBLOCK, SIGALRM);
    setitimer(ITIMER_REAL, &(struct itimerval){{.tv_sec = 1}, {.tv_sec = 1}}, NULL);

    ssize_t written = write_or_wait(fd, bytes, size);

    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    sigaction(SIGALRM, &old_action, NULL);
    return written;
}

static bool keyboard_has_interrupted(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGQUIT);
}

bool notice_write(int fd, const void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        if (done > 0 && keyboard_has_interrupted())
            return false;

        ssize_t written = write_or_give_up(fd, (const char *)bytes + done, size - done);
        if (written <= 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

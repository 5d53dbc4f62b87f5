#include "cli/task/notice.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/text.h"

#define PATIENCE_SECONDS 1

static void interrupt(int number)
{
    (void)number;
}

/*
 * The descriptor's flags are shared with other processes, so it cannot be made non-blocking. An
 * alarm interrupts the write instead. The alarm repeats, in case the first comes too soon.
 */
static ssize_t write_or_give_up(int fd, const void *bytes, size_t size)
{
    const struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    struct sigaction old_action;
    sigset_t alarm, old_mask;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, &old_action);
    sigprocmask(SIG_UNBLOCK, &alarm, &old_mask);
    setitimer(ITIMER_REAL, &(struct itimerval){patience, patience}, NULL);

    ssize_t written;
    do
        written = write(fd, bytes, size);
    while (written < 0 && errno == EAGAIN && poll(&(struct pollfd){fd, POLLOUT, 0}, 1, -1) > 0);

    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
    sigaction(SIGALRM, &old_action, NULL);
    return written;
}

static bool user_has_interrupted(void)
{
    sigset_t pending;
    return sigpending(&pending) == 0 &&
           (sigismember(&pending, SIGINT) || sigismember(&pending, SIGQUIT));
}

bool notice_write(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write_or_give_up(fd, (const char *)bytes + done, size - done);
        if (written <= 0)
            return false;
        done += (size_t)written;
        if (done < size && user_has_interrupted())
            return false;
    }
    return true;
}

void notice_format(struct buffer *out, const char *text, size_t size)
{
    buffer_append_text(out, "cordon: ");
    text_escape(out, text, size);
    buffer_append_text(out, "\n");
}

bool notice_say(const char *format, ...)
{
    struct buffer message = {0}, line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    notice_format(&line, message.data, message.size);
    bool written = notice_write(STDERR_FILENO, line.data, line.size);
    buffer_free(&message);
    buffer_free(&line);
    return written;
}

/* The person at the controlling terminal, as an approver. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "launcher/task/task.h"

#define ANSWER_MAX 4096 /* the longest line that a terminal holds */

/* For the guest's earlier output to get through a pipeline, and the terminal's replies to come. */
#define SETTLE_NS (150 * NS_PER_MS)

/* Undoes what the guest's output can have done to hide or misplace the text that follows. */
static const char reset[] = "\x18\x1b\\"             /* ends an unfinished sequence or string */
                            "\x1b[4i\x1b[?2026l"     /* no printer mode, no frozen display */
                            "\x1b[!p"                /* default margins, modes and rendition */
                            "\x1b[0m\x1b(B\x0f"      /* the same for terminals without that */
                            "\x1b[?7h"               /* long lines wrap */
                            "\x1b]110\a\x1b]111\a"   /* default colours */
                            "\x1b[999B\r\n\x1b[J\n"; /* a clean line, below everything */

/* It can be non-blocking, since this open file is ours alone. */
int prompt_open(void)
{
    int fd = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && tcgetpgrp(fd) != getpgrp())
        close_fd(&fd);
    return fd;
}

bool prompt_is_possible(void)
{
    CLEANUP(close_fd) int fd = prompt_open();
    return fd >= 0;
}

bool prompt_put(int fd, const struct buffer *question)
{
    return question->size && notice_write(fd, question->data, question->size - 1) &&
           tcflush(fd, TCIFLUSH) == 0 && notice_write(fd, &question->data[question->size - 1], 1);
}

int prompt_read(int fd)
{
    static const char *const words[] = {"yes\n", "y\n", "all\n", "a\n", "dry\n", "d\n"};
    char line[ANSWER_MAX + 1] = "";
    if (read(fd, line, ANSWER_MAX) < 0 && errno == EAGAIN)
        return 0;
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        if (strcasecmp(line, words[i]) == 0)
            return words[i][0];
    return 'n';
}

static bool offers_dry_run(const struct held_write *write)
{
    return json_is_true(json_object_get(write->facts, "can_dry_run")) &&
           !json_object_get(write->facts, "dry_run");
}

static bool show_write(const struct held_write *write, bool whole)
{
    json_auto_t *description = approvals_describe(write);
    if (!description)
        return false;
    struct winsize window = {0};
    ioctl(write->prompt.fd, TIOCGWINSZ, &window);
    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%scordon: the task asks to send write %lld\n", reset, write->id);
    bool cut = prompt_text_write(&text, description, window.ws_col ?: 80, whole);
    buffer_printf(&text, "cordon: approve write %lld? %s%s[y/N] ", write->id,
                  cut ? "(a shows all) " : "", offers_dry_run(write) ? "(d makes a dry run) " : "");
    return prompt_put(write->prompt.fd, &text);
}

/* The terminal is polled only while the question is up. */
static void hear_terminal(void *context)
{
    struct held_write *write = context;
    int answer = write->prompt.happened ? prompt_read(write->prompt.fd) : 0;
    write->prompt.events = !answer || answer == 'a' ? POLLIN : 0;
    if (!write->prompt.happened || answer == 'a') {
        if (!show_write(write, answer == 'a'))
            approvals_deny(write, "the terminal did not take the question");
    } else if (answer == 'd' && offers_dry_run(write)) {
        approvals_dry_run(write);
    } else if (answer == 'y') {
        approvals_approve(write);
    } else if (answer) {
        write->task->approvals.unattended = false;
        approvals_deny(write, "the person at the terminal said no");
    }
}

/* Whole lines with echo, even if the program that started cordon left the terminal raw. */
static bool cook(int fd, struct termios cooked)
{
    cooked.c_iflag |= ICRNL;
    cooked.c_oflag |= OPOST | ONLCR;
    cooked.c_lflag |= ICANON | ECHO | ISIG;
    return tcsetattr(fd, TCSANOW, &cooked) == 0;
}

static void ask_person(struct held_write *write)
{
    if (!write->prompt.ready) { /* otherwise it is back from a dry run */
        int fd = prompt_open();
        terminal_lend(write->task, true);
        if (tcgetattr(fd, &write->usual) != 0 || !cook(fd, write->usual)) {
            close_fd(&fd);
            approvals_deny(write, "the terminal has gone");
            return;
        }
        loop_watch(&write->task->loop, &write->prompt, fd, 0, hear_terminal, write);
    }
    write->prompt.deadline = loop_now() + SETTLE_NS;
}

static void close_prompt(struct held_write *write)
{
    static const char unanswered[] = "\ncordon: that write is off\n";
    if (write->prompt.events)
        notice_write(write->prompt.fd, unanswered, strlen(unanswered));
    if (write->prompt.ready) {
        tcflush(write->prompt.fd, TCIFLUSH); /* half an answer is not the task's to read */
        tcsetattr(write->prompt.fd, TCSANOW, &write->usual);
        loop_remove(&write->task->loop, &write->prompt);
        close(write->prompt.fd);
    }
    terminal_lend(write->task, false);
    log_flush_notices(write->task);
}

const struct approver terminal_approver = {"terminal", true, ask_person, close_prompt};

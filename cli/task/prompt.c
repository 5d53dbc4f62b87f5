#include "cli/task/prompt.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/task/prompt_text.h"
#include "cli/task/task.h"

#define ANSWER_MAX 4096 /* the longest line that a terminal holds */

/* For what the guest wrote earlier to get through a pipeline, and the terminal's replies to come.
 */
#define SETTLE_NS (150 * NS_PER_MS)

/* Undoes what the guest's output can have done to hide or misplace the text that follows. */
static const char reset[] = "\x18\x1b\\"             /* ends an unfinished sequence or string */
                            "\x1b[4i\x1b[?2026l"     /* no printer mode, no frozen display */
                            "\x1b[!p"                /* default margins, modes and rendition */
                            "\x1b[0m\x1b(B\x0f"      /* the same for terminals without that */
                            "\x1b[?7h"               /* long lines wrap */
                            "\x1b]110\a\x1b]111\a"   /* default colours */
                            "\x1b[999B\r\n\x1b[J\n"; /* a clean line, below everything */

/* Non-blocking, since this open file is ours alone. */
static int open_terminal(void)
{
    int fd = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || tcgetpgrp(fd) == getpgrp())
        return fd;
    close(fd);
    return -1;
}

bool prompt_is_possible(void)
{
    int fd = open_terminal();
    return fd >= 0 && close(fd) == 0;
}

/* Nothing that was typed before the question was shown can answer it. */
static bool put_question(int fd, const struct buffer *text)
{
    return text->size && notice_write(fd, text->data, text->size - 1) &&
           tcflush(fd, TCIFLUSH) == 0 && notice_write(fd, &text->data[text->size - 1], 1);
}

/* Returns the letter of a line that is one of the words or its first letter; 'n' for all else. */
static int read_answer(int fd)
{
    static const char *const words[] = {"yes\n", "all\n", "dry\n"};
    char line[ANSWER_MAX + 1] = "";
    if (read(fd, line, ANSWER_MAX) < 0 && errno == EAGAIN)
        return 0;
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        if (!strcasecmp(line, words[i]) || !strcasecmp(line, (char[]){words[i][0], '\n', 0}))
            return words[i][0];
    return 'n';
}

bool prompt_confirm(const struct buffer *text)
{
    int fd = open_terminal();
    int answer = fd >= 0 && put_question(fd, text) ? 0 : 'n';
    while (!answer && poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) > 0)
        answer = read_answer(fd);
    close(fd);
    return answer == 'y';
}

static bool offers_dry_run(const struct held_write *write)
{
    return json_is_true(json_object_get(write->facts, "can_dry_run")) &&
           !json_object_get(write->facts, "dry_run");
}

static bool show_write(struct prompt *prompt, bool whole)
{
    const struct held_write *write = prompt->write;
    struct winsize window = {0};
    struct buffer body = {0}, text = {0};
    bool shown = approvals_read_body(write, &body);
    if (shown) {
        ioctl(prompt->terminal.fd, TIOCGWINSZ, &window);
        buffer_printf(&text, "%scordon: the task asks to send write %lld\n", reset, write->id);
        bool cut = prompt_text_write(&text, write->facts, &body, window.ws_col ?: 80, whole);
        buffer_printf(&text, "cordon: approve write %lld? %s%s[y/N] ", write->id,
                      cut ? "(a shows all) " : "",
                      offers_dry_run(write) ? "(d makes a dry run) " : "");
        shown = put_question(prompt->terminal.fd, &text);
    }
    buffer_free(&body);
    buffer_free(&text);
    return shown;
}

static void hear_terminal(void *context, int events)
{
    struct prompt *prompt = context;
    struct held_write *write = prompt->write;
    int answer = events ? read_answer(prompt->terminal.fd) : 0;
    if (!events || answer == 'a') {
        prompt->terminal.events = POLLIN;
        if (!show_write(prompt, answer == 'a'))
            approvals_deny(write, "the terminal did not take the question");
    } else if (answer == 'd' && offers_dry_run(write)) {
        prompt->terminal.events = 0;
        approvals_dry_run(write);
    } else if (answer) {
        prompt->terminal.events = 0;
        write->task->approvals.unattended = false;
        if (answer == 'y')
            approvals_approve(write);
        else
            approvals_deny(write, "the person at the terminal said no");
    }
}

/* Whole lines with echo, even if the program that started cordon left the terminal raw. */
static bool cook(int fd, struct termios *usual)
{
    if (tcgetattr(fd, usual) != 0)
        return false;
    struct termios cooked = *usual;
    cooked.c_iflag |= ICRNL;
    cooked.c_oflag |= OPOST | ONLCR;
    cooked.c_lflag |= ICANON | ECHO | ISIG;
    return tcsetattr(fd, TCSANOW, &cooked) == 0;
}

static void ask_person(struct held_write *write)
{
    struct task *task = write->task;
    struct prompt *prompt = &task->prompt;
    if (!prompt->write) { /* otherwise it is back from a dry run */
        int fd = open_terminal();
        terminal_lend(task, true);
        if (fd < 0 || !cook(fd, &prompt->usual)) {
            close(fd);
            approvals_deny(write, "the terminal has gone");
            return;
        }
        prompt->write = write;
        prompt->terminal = (struct watch){.fd = fd, .ready = hear_terminal, .context = prompt};
        loop_add(&task->loop, &prompt->terminal);
    }
    prompt->terminal.deadline = loop_now() + SETTLE_NS;
}

static void close_prompt(struct held_write *write)
{
    static const char unanswered[] = "\ncordon: that write is off\n";
    struct task *task = write->task;
    struct prompt *prompt = &task->prompt;
    if (prompt->write) {
        if (prompt->terminal.events)
            notice_write(prompt->terminal.fd, unanswered, strlen(unanswered));
        tcflush(prompt->terminal.fd, TCIFLUSH); /* half an answer is not the task's to read */
        tcsetattr(prompt->terminal.fd, TCSANOW, &prompt->usual);
        loop_remove(&task->loop, &prompt->terminal);
        close(prompt->terminal.fd);
        prompt->write = NULL;
    }
    terminal_lend(task, false);
    log_flush_notices(task);
}

const struct approver terminal_approver = {"terminal", true, ask_person, close_prompt};

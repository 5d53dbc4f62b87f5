#include "launcher/approvals/prompt.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "launcher/approvals/prompt_text.h"
#include "launcher/approvals/question.h"

#define COLUMNS_DEFAULT 80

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

static bool offers_dry_run(const struct held_write *write)
{
    return json_is_true(json_object_get(write->facts, "can_dry_run")) &&
           !json_object_get(write->facts, "dry_run");
}

static bool put_question(int fd, const struct held_write *write, bool whole)
{
    json_auto_t *description = approvals_describe(write);
    if (!description)
        return false;

    struct winsize window = {0};
    ioctl(fd, TIOCGWINSZ, &window);
    size_t columns = window.ws_col ?: COLUMNS_DEFAULT;

    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%scordon: the task asks to send write %lld\n", reset, write->id);
    bool is_cut = prompt_text_write(&text, description, columns, whole);

    buffer_printf(&text, "cordon: approve write %lld? ", write->id);
    if (is_cut)
        buffer_append_text(&text, "(a shows all) ");
    if (offers_dry_run(write))
        buffer_append_text(&text, "(d makes a dry run) ");
    buffer_append_text(&text, "[y/N] ");
    return question_put(fd, &text);
}

static void show_write(struct prompt *prompt, bool whole)
{
    prompt->keyboard.events = POLLIN;
    if (!put_question(prompt->keyboard.fd, prompt->write, whole))
        approvals_deny(prompt->write, "the terminal did not take the question");
}

/* For a line, and for the end of the time in which the terminal settles. */
static void hear_keyboard(void *context)
{
    struct prompt *prompt = context;
    if (!prompt->keyboard.happened) {
        show_write(prompt, false);
        return;
    }

    enum question_answer answer = question_read_answer(prompt->keyboard.fd);
    if (answer == ANSWER_NOT_YET)
        return;

    prompt->keyboard.events = 0;
    if (answer == ANSWER_SHOW_ALL)
        show_write(prompt, true);
    else if (answer == ANSWER_DRY_RUN && offers_dry_run(prompt->write))
        approvals_dry_run(prompt->write);
    else if (answer == ANSWER_YES)
        approvals_approve(prompt->write);
    else
        approvals_decline(prompt->write, "the person at the terminal said no");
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

static bool take_terminal(struct prompt *prompt, struct held_write *write)
{
    int fd = question_open_terminal();
    notices_hold(prompt->notices, true);
    terminal_lend(prompt->terminal, true);
    if (!cook(fd, &prompt->usual)) {
        close_fd(&fd);
        return false;
    }

    prompt->write = write;
    loop_watch(&write->approvals->life->loop, &prompt->keyboard, fd, 0, hear_keyboard, prompt);
    return true;
}

static void ask(void *context, struct held_write *write)
{
    struct prompt *prompt = context;

    /* It has the terminal already if the write is back from a dry run. */
    if (!prompt->write && !take_terminal(prompt, write)) {
        approvals_deny(write, "the terminal has gone");
        return;
    }
    prompt->keyboard.deadline = loop_now() + SETTLE_NS;
}

static void close_terminal(struct prompt *prompt)
{
    static const char unanswered[] = "\ncordon: that write is off\n";
    int fd = prompt->keyboard.fd;
    if (prompt->keyboard.events)
        notice_write(fd, unanswered, strlen(unanswered));

    tcflush(fd, TCIFLUSH); /* half an answer is not the task's to read */
    tcsetattr(fd, TCSANOW, &prompt->usual);
    loop_remove(&prompt->write->approvals->life->loop, &prompt->keyboard);
    close(fd);
    prompt->write = NULL;
}

static void withdraw(void *context)
{
    struct prompt *prompt = context;
    if (prompt->write)
        close_terminal(prompt);

    terminal_lend(prompt->terminal, false);
    notices_hold(prompt->notices, false);
}

static bool is_present(void *context)
{
    (void)context;
    return question_is_possible();
}

struct approver prompt_approver(struct prompt *prompt)
{
    return (struct approver){
        .name = "terminal",
        .one_at_a_time = true,
        .is_present = is_present,
        .ask = ask,
        .withdraw = withdraw,
        .context = prompt,
    };
}

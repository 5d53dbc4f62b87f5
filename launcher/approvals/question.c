#include "launcher/approvals/question.h"

#include <errno.h>
#include <fcntl.h>
#include <strings.h>
#include <termios.h>
#include <unistd.h>

#include "launcher/log/notices.h"

#define ANSWER_MAX 4096 /* the longest line that a terminal holds */

static const struct {
    const char *line;
    enum question_answer answer;
} answers[] = {
    {"yes\n", ANSWER_YES},    {"y\n", ANSWER_YES},       {"all\n", ANSWER_SHOW_ALL},
    {"a\n", ANSWER_SHOW_ALL}, {"dry\n", ANSWER_DRY_RUN}, {"d\n", ANSWER_DRY_RUN},
};

/* It can be non-blocking, since this open file is ours alone. */
int question_open_terminal(void)
{
    int fd = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 && tcgetpgrp(fd) != getpgrp())
        close_fd(&fd);
    return fd;
}

bool question_is_possible(void)
{
    CLEANUP(close_fd) int fd = question_open_terminal();
    return fd >= 0;
}

/* The keyboard is flushed before the last byte, so whoever sees the whole question can answer. */
bool question_put(int terminal, const struct buffer *question)
{
    if (question->size == 0)
        return false;

    size_t last = question->size - 1;
    if (!notice_write(terminal, question->data, last))
        return false;
    if (tcflush(terminal, TCIFLUSH) != 0)
        return false;
    return notice_write(terminal, question->data + last, 1);
}

enum question_answer question_read_answer(int terminal)
{
    char line[ANSWER_MAX + 1] = "";
    if (read(terminal, line, ANSWER_MAX) < 0 && errno == EAGAIN)
        return ANSWER_NOT_YET;

    for (size_t i = 0; i < ARRAY_COUNT(answers); i++)
        if (strcasecmp(line, answers[i].line) == 0)
            return answers[i].answer;
    return ANSWER_NO;
}

/* Questions for the person at the controlling terminal, whatever the standard streams are. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

enum question_answer {
    ANSWER_NOT_YET,
    ANSWER_YES,
    ANSWER_SHOW_ALL,
    ANSWER_DRY_RUN,
    ANSWER_NO, /* any other line, and the end of input */
};

/* Whether there is a controlling terminal, with cordon in its foreground. */
bool question_is_possible(void);

/* Opens it, non-blocking; or returns -1. */
int question_open_terminal(void);

/* Nothing that was typed before the question was shown can answer it. */
bool question_put(int terminal, const struct buffer *question);

enum question_answer question_read_answer(int terminal);

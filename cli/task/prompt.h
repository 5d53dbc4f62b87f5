/* Questions for the person at the controlling terminal, whatever the standard streams are. */
#pragma once

#include <termios.h>

#include "base/buffer.h"
#include "base/loop.h"

struct task;

/* The question about a write that is up, if any. */
struct prompt {
    struct held_write *write;
    struct watch terminal;
    struct termios usual;
};

/* Whether there is a controlling terminal, with cordon in its foreground. */
bool prompt_is_possible(void);

/* Shows the text, and waits for a line. True only if that is a yes. It blocks. */
bool prompt_confirm(const struct buffer *text);

/*
 * The person at the controlling terminal, as an approver.
 *
 * The guest shares that terminal, and would like to forge the question or type the answer. So its
 * streams stand still while the prompt is up, the terminal is given time to reply to whatever the
 * guest sent it, the display is reset, and all that was typed before the question is thrown away.
 */
#pragma once

#include "launcher/approvals/approvals.h"
#include "launcher/log/notices.h"
#include "launcher/task/terminal.h"

struct prompt {
    struct terminal *terminal;
    struct notices *notices;

    struct held_write *write; /* while the prompt has the terminal open; or NULL */
    struct watch keyboard;    /* it is polled only while the question is up */
    struct termios usual;     /* the modes to put back */
};

struct approver prompt_approver(struct prompt *prompt);

/*
 * What cordon tells the operator on stderr while a task runs.
 *
 * The task shares stderr and the terminal, and can fill either. A launcher that was stuck in a
 * write would enforce nothing, so every write here gives up after a second. A task can also cause
 * any number of notices, so each is shown once, and only the first few are.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* {0} is ready for use. */
struct notices {
    json_t *shown;         /* an object, whose keys are the notices so far */
    uint64_t not_shown;    /* repeats, and those past the bound */
    struct buffer waiting; /* lines that a prompt holds back */
    bool held;             /* a prompt has the terminal */
    bool muted;            /* the reader of stderr is stuck */
};

/* Shows these lines as soon as no prompt is up, unless they are a repeat or one notice too many. */
void notices_show(struct notices *notices, const char *lines);
/* The same for a line whose caller bounds how often it comes. It is always shown. */
void notices_show_always(struct notices *notices, const char *line);

void notices_hold(struct notices *notices, bool held);

/* False if the reader takes nothing for a second, or the keyboard interrupts a long text. */
bool notice_write(int fd, const void *bytes, size_t size);
/* As say, through notice_write. */
#define notice_say(...) say_with(notice_write, __VA_ARGS__)

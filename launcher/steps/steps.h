/*
 * `cordon steps` (docs/steps.md), shared between its files. The guest runs only during a step.
 * `step`, `rollback` and `save` wait in the control protocol's queue, and are served one by one,
 * each in straight-line code that turns the loop whenever it waits. Any wait may end with the task.
 */
#pragma once

#include "launcher/steps/start.h"

/* The guest's three streams, which are pipes to the launcher. */
struct streams {
    int guest_ends[3];
    struct watch pipes[3];
    struct buffer bytes[3]; /* the input, and what the two outputs have given */
    size_t fed;
    struct buffer marker; /* unless empty, it is looked for in each output */
    bool marker_seen;
};

struct steps {
    struct task task; /* first, so that a callback can get from it to the rest */
    struct start start;
    struct streams streams;
    json_int_t number;  /* of the step that runs, or else of the next */
    uint64_t net_bytes; /* when the guest was last idle, or UINT64_MAX if a helper was not */
    struct watch timeout, linger;
    json_t *held_writes; /* by id */
    json_t *sent_writes; /* in order */
};

/*
 * Has the monitor do something with the guest, which it leaves paused, and waits for the answer.
 * Returns what that took, as a reply's `cost`; or NULL if the task has ended.
 */
json_t *steps_ask(struct steps *steps, enum monitor_question question, json_int_t step, int fd);

/* step.c */
bool step_prepare(struct steps *steps);
/* Runs the program to its first wait for input, and announces it. False if it got no further. */
bool step_run_first(struct steps *steps);
json_t *step_serve(struct control_request *request);
/* Closes the program's stdin, and lets it run to the task's end, if that has not come. */
void step_run_last(struct steps *steps);

/*
 * `cordon steps` (docs/steps.md), shared between its files. The guest runs only during a step. The
 * requests `step`, `rollback` and `save` wait in one queue, and the one at its head is being
 * served. Serving does not wait in the loop: it asks the monitor or the broker, and says how to go
 * on.
 */
#pragma once

#include "cli/steps/start.h"
#include "cli/steps/streams.h"

struct steps;

typedef void steps_action(struct steps *steps);

struct queued {
    struct queued *next;
    struct control_request *request;
    steps_action *serve;
};

enum step_phase {
    STEP_NONE,
    STEP_RUNS,        /* the guest cannot be done yet: it has input to take, or a marker to print */
    STEP_WINDS_DOWN,  /* the monitor will say when it is idle */
    STEP_ASKS_BROKER, /* it is; but is a request in flight? */
    STEP_LINGERS,     /* perhaps, so it runs a little more */
    STEP_ENDS,        /* its checkpoint is being taken */
    STEP_LAST,        /* stdin has closed, and the program runs to its end */
};

struct steps {
    struct task task;
    struct start start;
    struct streams streams;
    struct control_client *client;
    struct queued *queue;
    bool busy;
    struct watch next;
    steps_action *on_answer; /* of the monitor */
    uint64_t asked_at, answered_in;

    enum step_phase phase;
    json_int_t number; /* of the step that runs, or else of the next */
    const char *ended_by;
    uint64_t time_allowed; /* on the task's clock */
    uint64_t net_bytes;    /* when the guest was last idle */
    struct watch deadline, linger;

    json_t *held_writes; /* by id */
    json_t *sent_writes; /* in order */
    struct draft draft;
};

/* Has the monitor do something with the paused guest, and then calls `next`. */
void steps_ask(struct steps *steps, enum monitor_question question, json_int_t step, int fd,
               steps_action *next);
/* Adds what the monitor's last answer took to a reply. */
json_t *steps_add_cost(const struct steps *steps, json_t *reply);
/* Gets the broker's status, which is NULL without a network. By then the queue may be empty. */
void steps_ask_broker(struct steps *steps, void (*next)(void *steps, json_t *status));

/* Each goes on to the next request. steps_reply takes the reference. */
void steps_reply(struct steps *steps, json_t *reply);
void steps_refuse(struct steps *steps, const char *code, const char *message);
void steps_go_on(struct steps *steps);

/* step.c */
void step_prepare(struct steps *steps);
void step_serve(struct steps *steps);
void step_run_first(struct steps *steps);
void step_run_last(struct steps *steps);
void step_notice_pause(struct steps *steps);
/* The task has ended: reports the output that is left, in the reply if a step was running. */
void step_finish(struct steps *steps);

/* rollback.c */
void rollback_observe(struct task *task, const char *event, const json_t *record);
void rollback_serve(struct steps *steps);

/* save.c */
void save_serve(struct steps *steps);

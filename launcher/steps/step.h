/* One step: feeding the guest, letting it run until it is done, and taking its checkpoint. */
#pragma once

#include "launcher/steps/streams.h"
#include "launcher/steps/timeline.h"

struct stepper {
    struct task *task;
    struct timeline *timeline;

    struct streams streams;
    struct watch timeout; /* of the step that runs */
    struct watch linger;  /* the guest runs on until then, for a reply that is on its way */
    uint64_t net_bytes;   /* when the guest was last idle, or UINT64_MAX if a helper was not */
};

bool step_prepare(struct stepper *stepper, struct error *error);

/* Runs the program to its first wait for input, and announces it. False if it got no further. */
bool step_run_first(struct stepper *stepper);

/* Serves a `step` request, and returns what control_reply takes. */
json_t *step_serve(struct stepper *stepper, const json_t *request);

/* Closes the program's stdin, and lets it run to the task's end, if that has not come. */
void step_run_last(struct stepper *stepper);

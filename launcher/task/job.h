/* A program of the operator's, such as an approver, run from the loop. It shares only stderr. */
#pragma once

#include "base/loop.h"
#include "base/process.h"

#define JOB_OUTPUT_MAX (64 * KIB)

/* Statuses besides the program's own. */
#define JOB_TIMED_OUT (-1)
#define JOB_TOO_MUCH  (-2) /* on stdout */

struct job {
    /* The job has stopped by then, and `output` is wiped afterwards. */
    void (*done)(void *context, int status, struct buffer *output);
    void *context;

    struct loop *loop; /* NULL unless the job runs */
    struct process process;
    struct watch watch; /* its deadline, if the caller sets one, ends the job */
    int output;
};

/* Whether the program is there to be run, by its path or in PATH. */
bool job_check_program(const char *program, struct error *error);

/* `program` takes no arguments. */
bool job_start(struct job *job, struct loop *loop, const char *program, const struct buffer *input,
               struct error *error);

/* Kills it if it runs. `done` is not called. */
void job_stop(struct job *job);

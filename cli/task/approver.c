/* --approver: a program that is run once for each question. */
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/status.h"
#include "cli/task/task.h"

static bool asks_for_dry_run(int status, const struct buffer *output)
{
    return status >= 0 && status < STATUS_SIGNAL_BASE &&
           (strcmp(output->data, "dry-run\n") == 0 || strcmp(output->data, "dry-run") == 0);
}

static void approver_ended(void *context, int status, struct buffer *output)
{
    struct held_write *write = context;
    char reason[64];
    snprintf(reason, sizeof reason, "the approver did not approve (status %d)", status);
    if (asks_for_dry_run(status, output) && json_object_get(write->facts, "dry_run"))
        approvals_deny(write, "the approver asked for a second dry run");
    else if (asks_for_dry_run(status, output))
        approvals_dry_run(write);
    else if (status == 0)
        approvals_approve(write);
    else
        approvals_deny(write, status == JOB_TOO_MUCH ? "the approver printed too much" : reason);
}

static void run_approver(struct held_write *write)
{
    struct task *task = write->task;
    struct job *job = &task->approvals.program;
    json_t *description = approvals_describe(write);
    struct buffer input = {0};
    struct error error = {"cannot read a held write's body"};
    if (description)
        json_append_line(&input, description);
    *job = (struct job){.done = approver_ended, .context = write};
    if (!description || !job_start(job, &task->loop, option_value(task->options, OPTION_APPROVER),
                                   &input, 0, &error)) {
        log_notice(task, error.text);
        approvals_deny(write, "the approver could not be started");
    }
    json_decref(description);
    buffer_free(&input);
}

static void stop_approver(struct held_write *write)
{
    job_stop(&write->task->approvals.program);
}

const struct approver program_approver = {"program", true, run_approver, stop_approver};

#include "launcher/approvals/program.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"

static bool asks_for_dry_run(int status, const struct buffer *output)
{
    bool has_exited = status >= 0 && status < STATUS_SIGNAL_BASE;
    if (!has_exited)
        return false;
    return strcmp(output->data, "dry-run\n") == 0 || strcmp(output->data, "dry-run") == 0;
}

static void take_answer(void *context, int status, struct buffer *output)
{
    struct held_write *write = context;

    if (asks_for_dry_run(status, output)) {
        if (json_object_get(write->facts, "dry_run"))
            approvals_deny(write, "the approver asked for a second dry run");
        else
            approvals_dry_run(write);
    } else if (status == 0) {
        approvals_approve(write);
    } else if (status == JOB_TOO_MUCH) {
        approvals_deny(write, "the approver printed too much");
    } else {
        CLEANUP(free_text)
        char *why = xasprintf("the approver did not approve (status %d)", status);
        approvals_deny(write, why);
    }
}

static bool start(struct approving_program *program, struct held_write *write, struct error *error)
{
    json_auto_t *description = approvals_describe(write);
    if (!description)
        return fail(error, "cannot read a held write's body");

    CLEANUP(buffer_free) struct buffer input = {0};
    json_append_line(&input, description);
    program->job = (struct job){.done = take_answer, .context = write};
    return job_start(&program->job, &write->approvals->life->loop, program->path, &input, error);
}

static void ask(void *context, struct held_write *write)
{
    struct approving_program *program = context;
    struct error error;
    if (start(program, write, &error))
        return;

    notices_show(program->notices, error.text);
    approvals_deny(write, "the approver could not be started");
}

static void withdraw(void *context)
{
    struct approving_program *program = context;
    job_stop(&program->job);
}

struct approver program_approver(struct approving_program *program)
{
    return (struct approver){
        .name = "program",
        .one_at_a_time = true,
        .ask = ask,
        .withdraw = withdraw,
        .context = program,
    };
}

#include "launcher/task/life.h"

#include <signal.h>

#include "base/json.h"

static const char *const names[] = {
    [ENDED_BY_EXIT] = "exit",           [ENDED_BY_SIGNAL] = "signal",
    [ENDED_BY_LIMIT] = "limit",         [ENDED_BY_REFUSAL] = "refused",
    [ENDED_BY_FAILURE] = "failed",      [ENDED_BY_CANNOT_RUN] = "cannot_run",
    [ENDED_BY_MISSING] = "missing",     [ENDED_BY_BROKEN_PIPE] = "broken_pipe",
    [ENDED_BY_INTERRUPT] = "interrupt", [ENDED_BY_STOP] = "stop",
};

struct ending ending_of_limit(const char *name, const struct measure *measure, uint64_t value)
{
    struct ending ending = {.by = ENDED_BY_LIMIT, .status = STATUS_OTHER_LIMIT, .limit = name};
    if (measure == &in_ms)
        ending.status = STATUS_TIME_LIMIT;

    error_set(&ending.message, false, "the task reached its %s limit of %s (limits.%s in the spec)",
              name, quantity_format(measure, value).text, name);
    return ending;
}

static struct ending explained(enum ended_by by, int status, const char *subject, const char *fault)
{
    struct ending ending = {.by = by, .status = status};
    error_set(&ending.message, false, "%s%s", subject, fault);
    return ending;
}

/* The code is the guest's word, so it is masked to what an exit status can hold. */
struct ending ending_of_outcome(const struct outcome *outcome, const struct limits *limits,
                                const char *program)
{
    int code = (int)outcome->code;
    switch (outcome->kind) {
    case OUTCOME_EXITED:
        return (struct ending){.by = ENDED_BY_EXIT, .status = code & 0xff};
    case OUTCOME_SIGNALED:
        return (struct ending){.by = ENDED_BY_SIGNAL, .status = STATUS_SIGNAL_BASE | (code & 0x7f)};
    case OUTCOME_BROKEN_PIPE:
        return (struct ending){.by = ENDED_BY_BROKEN_PIPE, .status = STATUS_SIGNAL_BASE + SIGPIPE};
    case OUTCOME_OUT_OF_MEMORY:
        return ending_of_limit("memory", &in_bytes, limits->memory);
    case OUTCOME_OUTPUT_LIMIT:
        return ending_of_limit("output", &in_bytes, limits->output);
    case OUTCOME_MISSING:
        return explained(ENDED_BY_MISSING, STATUS_MISSING, program,
                         ", or its interpreter, is not in the image");
    case OUTCOME_CANNOT_RUN:
        return explained(ENDED_BY_CANNOT_RUN, STATUS_CANNOT_RUN, program, " cannot be run");
    default:
        return explained(ENDED_BY_FAILURE, STATUS_REFUSED, outcome->reason, "");
    }
}

bool ending_is_programs_own(const struct ending *ending)
{
    return ending->by == ENDED_BY_EXIT || ending->by == ENDED_BY_SIGNAL;
}

json_t *ending_describe(const struct ending *ending)
{
    json_t *description = json_pack("{si ss ss*}", "exit", ending->status, "ended_by",
                                    names[ending->by], "limit", ending->limit);

    if (ending->by == ENDED_BY_SIGNAL || ending->by == ENDED_BY_INTERRUPT)
        json_set_integer(description, "signal", (uint64_t)(ending->status - STATUS_SIGNAL_BASE));
    if (ending->message.text[0])
        json_set_text(description, "message", ending->message.text);
    return description;
}

bool life_turn(struct life *life)
{
    if (!life_has_ended(life))
        loop_turn(&life->loop);
    return !life_has_ended(life);
}

bool life_await(struct life *life, const bool *flag)
{
    while (!*flag && !life_has_ended(life))
        loop_turn(&life->loop);
    return !life_has_ended(life);
}

void life_end(struct life *life, struct ending ending)
{
    if (!life_has_ended(life))
        life->ending = ending;
}

void life_fail(struct life *life, const struct error *error)
{
    enum ended_by by = life->booted ? ENDED_BY_FAILURE : ENDED_BY_REFUSAL;
    life_end(life, (struct ending){.by = by, .status = STATUS_REFUSED, .message = *error});
}

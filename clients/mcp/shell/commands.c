/* The tools that run commands: run and job. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/words.h"
#include "clients/mcp/output.h"
#include "clients/mcp/shell/tool.h"

#define TIMEOUT_DEFAULT_S 120
#define TIMEOUT_MAX_S     3600
#define JOBS_MAX          (BOX_EXCHANGES_MAX / 2) /* so that other tools always find room */

static size_t count_jobs(const struct box *box)
{
    size_t count = 0;
    for (size_t i = 0; i < BOX_EXCHANGES_MAX; i++)
        if (box->exchanges[i].state != EXCHANGE_FREE)
            count++;
    return count;
}

static void add_arguments(struct words *words, const json_t *command)
{
    if (json_is_string(command)) {
        words_add(words, "/bin/sh");
        words_add(words, "-c");
        words_add(words, json_string_value(command));
    }
    for (size_t i = 0; i < json_array_size(command); i++)
        words_add(words, json_string_value(json_array_get(command, i)));
}

/* The words point into `text`. */
static void add_variables(struct words *words, struct buffer *text, json_t *variables)
{
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value)
        buffer_printf(text, "%s=%s%c", name, json_string_value(value), '\0');

    for (size_t at = 0; at < text->size; at += strlen(text->data + at) + 1)
        words_add(words, text->data + at);
}

static struct exchange *start_command(struct call *call)
{
    struct words arguments = {0}, variables = {0};
    CLEANUP(buffer_free) struct buffer text = {0};
    add_arguments(&arguments, json_object_get(call->arguments, "command"));
    add_variables(&variables, &text, json_object_get(call->arguments, "env"));

    const struct shell_request request = {
        .type = SHELL_RUN,
        .arguments = arguments.items,
        .variables = variables.items,
        .folder = json_get_text(call->arguments, "cwd"),
    };
    struct exchange *command = box_ask(call->box, request, &call->error);
    free(arguments.items);
    free(variables.items);
    return command;
}

/* Moves what the command has printed so far to the result. */
static void hand_over_output(struct call *call, struct exchange *command)
{
    if (command->dropped)
        buffer_printf(&call->said, " %" PRIu64 " more bytes of its output were dropped.",
                      command->dropped);
    output_add(call->content, &command->out, &command->err);

    buffer_free(&command->out);
    buffer_free(&command->err);
    command->dropped = 0;
}

/* Returns whether the command ran to an end of its own. */
static bool describe_end(struct call *call, const struct exchange *command)
{
    if (command->state == EXCHANGE_CUT_OFF) {
        buffer_append_text(&call->said, "It printed more than the output limit, and was killed.");
        return false;
    }
    if (command->error) {
        buffer_printf(&call->said, "It did not start: %s.", strerror(command->error));
        if (json_get_text(call->arguments, "cwd"))
            buffer_append_text(&call->said, " Is `cwd` a folder?");
        return false;
    }

    if (WIFSIGNALED(command->status))
        buffer_printf(&call->said, "Signal %d ended it.", WTERMSIG(command->status));
    else
        buffer_printf(&call->said, "Exit status %d.", WEXITSTATUS(command->status));
    return true;
}

static bool kill_command(struct call *call, const struct exchange *command)
{
    shell_signal(&call->box->link, command->channel, SIGKILL);
    return box_await_soon(call->box, command, EXCHANGE_ENDED, &call->error);
}

static bool finish_command(struct call *call, struct exchange *command)
{
    double seconds = arguments_number(call->arguments, "timeout", TIMEOUT_DEFAULT_S);
    command->ends_input = true;
    enum waited waited = box_await(call->box, command, EXCHANGE_ENDED, seconds, &call->error);
    if (waited == WAITED_ENOUGH)
        return describe_end(call, command);

    if (waited == WAITED_TOO_LONG && kill_command(call, command))
        buffer_printf(&call->said, "It timed out after %g s, and was killed.", seconds);
    return false;
}

static bool call_run(struct call *call)
{
    bool in_background = arguments_flag(call->arguments, "background");
    if (!box_prepare(call->box, &call->error))
        return false;
    if (in_background && count_jobs(call->box) >= JOBS_MAX)
        return fail(&call->error, "There are %d jobs. Read or end some with `job`", JOBS_MAX);

    struct exchange *command = start_command(call);
    if (!command)
        return false;
    json_get_bytes(call->arguments, "input", &command->input);

    bool done;
    if (in_background) {
        done = box_await_soon(call->box, command, EXCHANGE_OPEN, &call->error);
        if (done && !command->error) {
            buffer_printf(&call->said, "Job %" PRIu32 " has started.", command->channel);
            return true;
        }
        if (done)
            done = describe_end(call, command);
    } else {
        done = finish_command(call, command);
    }

    hand_over_output(call, command);
    box_forget(call->box, command);
    return done;
}

static struct exchange *find_job(struct call *call)
{
    double number = arguments_number(call->arguments, "job", 0);
    CLEANUP(buffer_free) struct buffer others = {0};

    for (size_t i = 0; i < BOX_EXCHANGES_MAX; i++) {
        struct exchange *job = &call->box->exchanges[i];
        if (job->state == EXCHANGE_FREE)
            continue;
        if (job->channel == number)
            return job;
        buffer_printf(&others, " %" PRIu32, job->channel);
    }

    error_set(&call->error, false, "There is no job %.0f. The jobs are:%s", number,
              others.data ?: " none");
    return NULL;
}

static bool call_job(struct call *call)
{
    if (!box_prepare(call->box, &call->error))
        return false;
    struct exchange *job = find_job(call);
    if (!job)
        return false;

    if (job->input.size > BOX_KEPT_MAX && json_is_string(json_object_get(call->arguments, "input")))
        return fail(&call->error, "The job has not read the input that it was given before");
    json_get_bytes(call->arguments, "input", &job->input);
    if (arguments_flag(call->arguments, "close_input"))
        job->ends_input = true;
    if (arguments_flag(call->arguments, "kill") && !kill_command(call, job))
        return false;

    double seconds = arguments_number(call->arguments, "wait", 0);
    if (box_await(call->box, job, EXCHANGE_ENDED, seconds, &call->error) == WAITED_IN_VAIN)
        return false;

    if (job->state < EXCHANGE_ENDED) {
        buffer_append_text(&call->said, "It is running.");
        hand_over_output(call, job);
        return true;
    }
    bool done = describe_end(call, job);
    hand_over_output(call, job);
    box_forget(call->box, job);
    return done;
}

const struct tool command_tools[] = {
    {
        .name = "run",
        .title = "Run a command",
        .description = "Runs a command in the sandbox, and returns its exit status and what it "
                       "printed. Files and background jobs last from call to call; the folder and "
                       "variables do not.",
        .reach = TOOL_REACHES_OUT,
        .call = call_run,
        .arguments =
            {
                {"command", ARGUMENT_COMMAND,
                 "A line for /bin/sh, or a list of a program and its arguments.", .required = true},
                {"cwd", ARGUMENT_TEXT, .description = "The folder to run it in."},
                {"env", ARGUMENT_VARIABLES, .description = "Variables to set for it."},
                {"input", ARGUMENT_CONTENT, .description = "What it reads on stdin."},
                {"timeout", ARGUMENT_NUMBER, "Seconds until it is killed. The default is 120.",
                 .least = 0.001, .most = TIMEOUT_MAX_S},
                {"background", ARGUMENT_FLAG,
                 .description = "Return at once with a number for `job`, and let it run on with no "
                                "timeout. Use this for a server."},
            },
    },
    {
        .name = "job",
        .title = "Look at a job",
        .description = "Returns what a background job has printed since the last look, and whether "
                       "it has ended. It can first give the job input, or kill it.",
        .reach = TOOL_REACHES_OUT,
        .call = call_job,
        .arguments =
            {
                {"job", ARGUMENT_WHOLE_NUMBER, "The number that `run` gave.", .required = true,
                 .most = SHELL_CHANNEL_MAX},
                {"wait", ARGUMENT_NUMBER, "Seconds to wait for its end. The default is 0.",
                 .most = TIMEOUT_MAX_S},
                {"input", ARGUMENT_CONTENT, .description = "More for its stdin."},
                {"close_input", ARGUMENT_FLAG, .description = "End its stdin."},
                {"kill", ARGUMENT_FLAG, .description = "Kill it, and all that it has started."},
            },
    },
    {0},
};

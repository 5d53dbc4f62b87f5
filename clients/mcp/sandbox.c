#include "clients/mcp/sandbox.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/json.h"
#include "clients/c/cordon.h"

#define FINISH_NS        (60 * NS_PER_SECOND)
#define DENIALS_SIZE_MAX (16 * KIB)

void sandbox_open(struct sandbox *sandbox, const struct profile *profile, struct server *server)
{
    *sandbox = (struct sandbox){.profile = profile, .server = server, .held = json_array()};
}

void sandbox_describe_ending(const json_t *ending, struct error *out)
{
    const char *message = json_get_text(ending, "message");
    if (json_text_is(ending, "ended_by", "exit"))
        error_set(out, false, "the program exited with status %lld",
                  json_get_integer(ending, "exit"));
    else if (json_text_is(ending, "ended_by", "signal"))
        error_set(out, false, "signal %lld ended the program",
                  json_get_integer(ending, "exit") - 128);
    else if (message)
        error_set(out, false, "%.1000s", message);
    else
        error_set(out, false, "cordon was stopped");
}

/*
 * A new task would have fresh budgets, its first band, and every grant that was revoked. So that
 * ending one cannot be a way to widen them, a task with a network is the only one. So is one whose
 * record the operator keeps, and one that the operator has stopped.
 */
static bool is_final(const struct profile *profile, const char *ended_by)
{
    if (strcmp(ended_by, "refused") == 0) /* it never ran */
        return false;
    if (strcmp(ended_by, "stop") == 0 || strcmp(ended_by, "interrupt") == 0)
        return true;

    const struct options *options = profile->options;
    bool is_recorded = option_value(options, OPTION_LOG) || option_value(options, OPTION_RECEIPT);
    return profile->has_network || is_recorded;
}

static void collect_ending(struct sandbox *sandbox)
{
    sandbox->status = cordon_wait(sandbox->task, CORDON_FOREVER);
    json_auto_t *result = json_loads(cordon_result(sandbox->task) ?: "", 0, NULL);
    sandbox_describe_ending(result, &sandbox->ending);
    sandbox->is_final = is_final(sandbox->profile, cordon_ended_by(sandbox->task));

    cordon_free(sandbox->task);
    sandbox->task = NULL;
    sandbox->ready = false;
    sandbox->is_stopping = false;
    sandbox->is_halted = false;
    sandbox->held_count = 0;
    json_array_clear(sandbox->held);
}

/* Only once, since a second signal would make cordon give up the task's files. */
static void ask_to_stop(struct sandbox *sandbox)
{
    if (!sandbox->is_stopping)
        cordon_kill(sandbox->task, SIGTERM);
    sandbox->is_stopping = true;
}

/* A task that has ended shows itself to the next read. */
static void send_request(struct sandbox *sandbox, json_t *request)
{
    char *line = json_dumps(request, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (!line)
        abort();
    cordon_send(sandbox->task, line);
    free(line);
    json_decref(request);
}

/* The reply has no `req`, and so is passed over. */
static void deny(struct sandbox *sandbox, json_t *id, const char *reason)
{
    send_request(sandbox, json_pack("{ss sO ss}", "op", "deny", "id", id, "reason", reason));
}

static void take_approval(struct sandbox *sandbox, json_t *id)
{
    if (option_value(sandbox->profile->options, OPTION_CONTROL))
        json_array_append(sandbox->held, id);
    else
        deny(sandbox, id,
             "there is no approver: the operator can give `cordon mcp` --approver, --control or "
             "--plan");
}

/* A program may try the same request many times, and it is told once. */
static void take_denial(struct sandbox *sandbox, const json_t *denial)
{
    struct buffer *denials = &sandbox->denials;
    const char *text = json_get_text(denial, "advice") ?: json_get_text(denial, "reason");
    if (text && denials->size < DENIALS_SIZE_MAX && !strstr(denials->data ?: "", text))
        buffer_printf(denials, "%s\n", text);
}

static void take_line(struct sandbox *sandbox, json_t *line)
{
    if (sandbox->out.size + sandbox->err.size <= SANDBOX_OUTPUT_MAX) {
        json_get_bytes(line, "stdout", &sandbox->out);
        json_get_bytes(line, "stderr", &sandbox->err);
    }

    if (json_object_get(line, "req")) {
        json_decref(sandbox->reply);
        sandbox->reply = json_incref(line);
    } else if (json_text_is(line, "event", "ready")) {
        sandbox->ready = true;
    } else if (json_text_is(line, "event", "approval")) {
        take_approval(sandbox, json_object_get(line, "id"));
    } else if (json_text_is(line, "event", "denial")) {
        take_denial(sandbox, line);
    } else if (json_text_is(line, "event", "held")) {
        sandbox->held_count = (size_t)json_get_integer(line, "writes");
        if (sandbox->held_count == 0)
            json_array_clear(sandbox->held);
    } else if (json_text_is(line, "event", "halted")) {
        sandbox->is_halted = true;
        sandbox_describe_ending(line, &sandbox->ending);
    }
}

/* Returns whether there was a line, or the task's end. */
static bool take_next_line(struct sandbox *sandbox)
{
    char *text;
    ssize_t size = cordon_receive(sandbox->task, &text, 0);
    if (size == -ETIMEDOUT)
        return false;

    if (size > 0) {
        json_auto_t *line = json_loadb(text, (size_t)size, JSON_ALLOW_NUL, NULL);
        free(text);
        take_line(sandbox, line);
        return true;
    }

    if (size < 0)
        cordon_kill(sandbox->task, SIGKILL);
    collect_ending(sandbox);
    return true;
}

/* It stops at a reply, so that its caller sees that before whatever follows. */
void sandbox_take_lines(struct sandbox *sandbox)
{
    while (sandbox->task && !sandbox->reply && take_next_line(sandbox))
        continue;
}

void sandbox_deny_held(struct sandbox *sandbox)
{
    for (size_t i = 0; i < json_array_size(sandbox->held); i++)
        deny(sandbox, json_array_get(sandbox->held, i), "the call was cancelled");
    json_array_clear(sandbox->held);
}

/* Takes one line, or else waits a little. */
static void advance(struct sandbox *sandbox)
{
    struct server *server = sandbox->server;
    if (take_next_line(sandbox))
        return;

    if (server->stopped)
        ask_to_stop(sandbox);
    if (server->cancelled)
        sandbox_deny_held(sandbox);
    server_wait(server, cordon_fd(sandbox->task, CORDON_CONTROL));
}

static bool start_task(struct sandbox *sandbox, struct error *error)
{
    const struct profile *profile = sandbox->profile;
    struct cordon_options options = CORDON_OPTIONS_INIT;
    options.mode = profile->has_shell ? CORDON_LIVE : CORDON_STEPS;
    options.program = profile->cordon;
    options.spec = profile->spec;
    options.options = profile->arguments.items;
    options.args = profile->rest.items;
    options.streams[CORDON_STDERR] = STDERR_FILENO;

    errno = -cordon_start(&options, &sandbox->task);
    if (errno)
        return fail_errno(error, "The sandbox did not start");
    return true;
}

bool sandbox_start(struct sandbox *sandbox, uint64_t timeout_ms, struct error *error)
{
    if (sandbox->is_final)
        return fail(error, "The sandbox has ended: %s. Only the operator can start another",
                    sandbox->ending.text);
    if (!sandbox->task && !start_task(sandbox, error))
        return false;

    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + timeout_ms * NS_PER_MS;
    while (sandbox->task && !sandbox->ready) {
        if (sandbox->server->cancelled || clock_ns(CLOCK_MONOTONIC) > deadline)
            return fail(error, "The sandbox's program has not asked for input yet, so nothing was "
                               "run. Call again");
        advance(sandbox);
    }

    if (!sandbox->task)
        return fail(error, "The sandbox did not start: %s", sandbox->ending.text);
    return true;
}

json_t *sandbox_ask(struct sandbox *sandbox, json_t *request)
{
    json_object_set_new(request, "req", json_true());
    if (sandbox->task)
        send_request(sandbox, json_incref(request));
    json_decref(request);
    while (sandbox->task && !sandbox->reply)
        advance(sandbox);

    json_t *reply = sandbox->reply;
    sandbox->reply = NULL;
    return reply;
}

void sandbox_stop(struct sandbox *sandbox)
{
    if (sandbox->task)
        ask_to_stop(sandbox);
    while (sandbox->task)
        advance(sandbox);
}

int sandbox_finish(struct sandbox *sandbox)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + FINISH_NS;
    sandbox->server->stopped = false; /* it takes another signal to cut this short */
    if (sandbox->task)
        cordon_close_input(sandbox->task);
    while (sandbox->task) {
        if (clock_ns(CLOCK_MONOTONIC) > deadline)
            sandbox->server->stopped = true;
        advance(sandbox);
    }
    return sandbox->status;
}

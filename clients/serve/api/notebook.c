/*
 * The code interpreter's API. A context is a job that runs apps/interpreter/cell_results.py on the
 * image's own Python, so a template needs nothing of cordon's but the shell. That program writes
 * each result as a line, behind the tag of its execution. The lines of the request's own tag are
 * passed on, and never parsed here.
 */
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "clients/serve/api/guest.h"
#include "clients/serve/api/handlers.h"

#define DEFAULT_CONTEXT "default"
#define LINE_MAX_SIZE   (64 * MIB)
#define COMPLAINT_MAX   1024
#define KEEPALIVE_MS    20000
#define KEEPALIVE       "{\"type\":\"keepalive\"}\n"

/* Makes a module of each pair of arguments, and runs the last. */
#define LOADER                                                                                     \
    "import sys\n"                                                                                 \
    "for name, source in zip(sys.argv[1::2], sys.argv[2::2]):\n"                                   \
    "    module = sys.modules[name] = type(sys)(name)\n"                                           \
    "    exec(compile(source, name, 'exec'), vars(module))\n"                                      \
    "module.main()\n"

extern const char cells_source[], cell_charts_source[], cell_results_source[];

struct execution {
    struct call *call; /* the exchange's */
    struct token tag;
    struct buffer line;      /* the part that has come */
    struct buffer complaint; /* what Python itself said on stderr */
    bool is_running;         /* its first line has come, and its last has not */
};

/* The client shows the text of no other status. */
static bool refuse_visibly(struct exchange *exchange, const char *text)
{
    return refuse(&exchange->failure, FAILURE_NOT_FOUND, "%s", text);
}

static bool check_language(struct exchange *exchange, const json_t *request)
{
    const char *language = json_get_text(request, "language");
    if (language && strcasecmp(language, "python") != 0)
        return refuse_visibly(exchange, "cordon's notebook runs only Python; use commands.run");
    return true;
}

/* The context's description, which is its job's note, or NULL if the job is no context. */
static json_t *context_of(const json_t *job)
{
    json_t *context = json_object_get(json_object_get(job, "note"), "context");
    return json_get_text(context, "id") ? context : NULL;
}

/* Makes the exchange's call that of this context. Returns its description, or NULL. */
static json_t *join_context(struct exchange *exchange, const char *id)
{
    json_auto_t *jobs = vm_list_jobs(exchange->vm);
    json_t *job;
    size_t i;
    json_array_foreach (jobs, i, job) {
        if (!json_text_is(context_of(job), "id", id))
            continue;

        uint32_t channel = (uint32_t)json_get_integer(job, "channel");
        exchange->call =
            call_join(exchange->vm, channel, CALL_LISTENS, exchange->client, &exchange->failure);
        return exchange->call ? json_incref(context_of(job)) : NULL;
    }

    refuse_visibly(exchange, "there is no such context");
    return NULL;
}

/* `folder` may be NULL. Returns the description, or NULL. */
static json_t *start_context(struct exchange *exchange, const char *id, const char *folder)
{
    json_auto_t *place = guest_stat(exchange, folder ? folder : ".", SHELL_FOLLOW);
    if (!place)
        return NULL;

    json_auto_t *context = json_pack("{ss ss sO}", "id", id, "language", "python", "cwd",
                                     json_object_get(place, "path"));
    const char *argv[] = {
        "python3",
        "-c",
        LOADER,
        "cells",
        cells_source,
        "cell_charts",
        cell_charts_source,
        "cell_results",
        cell_results_source,
        NULL,
    };
    struct shell_request request = {.arguments = argv, .folder = folder};
    if (!guest_start(exchange, request, NULL, json_pack("{sO}", "context", context),
                     &(uint64_t){0}))
        return NULL;
    return json_incref(context);
}

/* One request at a time starts the default context, and writes its cell. */
static bool send_cell(struct exchange *exchange, const char *id, const struct buffer *cell)
{
    HOLD(&exchange->vm->turn);
    json_auto_t *context = join_context(exchange, id);
    if (!context && strcmp(id, DEFAULT_CONTEXT) == 0)
        context = start_context(exchange, id, NULL);
    if (!context)
        return false;

    call_write(exchange->call, cell->data, cell->size); /* if that fails, the end says why */
    return true;
}

/* A line is a tag, a space and a message. A tag alone ends the execution. */
static enum flow take_line(struct execution *execution, struct buffer *out)
{
    const struct buffer *line = &execution->line;
    size_t length = strlen(execution->tag.text);
    if (line->size <= length || memcmp(line->data, execution->tag.text, length) != 0)
        return FLOW_MORE;

    execution->is_running = line->data[length] == ' ';
    if (!execution->is_running)
        return FLOW_END;

    buffer_append(out, line->data + length + 1, line->size - length - 1);
    return FLOW_MORE;
}

static enum flow append_error(struct buffer *out, const char *name, const char *text)
{
    json_auto_t *error = json_pack("{ss ss so ss}", "type", "error", "name", name, "value",
                                   json_guest_text(text), "traceback", "");
    json_append_line(out, error);
    return FLOW_END;
}

static enum flow take_output(struct execution *execution, const char *bytes, size_t size,
                             struct buffer *out)
{
    for (const char *end = bytes + size; bytes < end;) {
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        size_t length = (size_t)((newline ? newline + 1 : end) - bytes);
        buffer_append(&execution->line, bytes, length);
        bytes += length;

        if (execution->line.size > LINE_MAX_SIZE)
            return append_error(out, "ResultTooLarge", "a result is over 64 MiB");
        if (!newline)
            break;
        if (take_line(execution, out) == FLOW_END)
            return FLOW_END;
        execution->line.size = 0;
    }
    return FLOW_MORE;
}

static enum flow take_end(struct execution *execution, const struct call_event *end,
                          struct buffer *out)
{
    struct failure failure;
    if (!call_ended_well(end, &failure))
        return FLOW_BROKEN; /* the client then asks whether the sandbox runs, and says so */

    execution->is_running = false;
    CLEANUP(free_text)
    char *text = xasprintf("Python has ended, and the context's variables are lost. %s",
                           execution->complaint.data ? execution->complaint.data : "");
    return append_error(out, "ContextEnded", text);
}

static enum flow produce_results(struct exchange *exchange, struct buffer *out)
{
    struct execution *execution = exchange->state;
    struct call_event event;
    if (!call_next(exchange->call, &event, KEEPALIVE_MS)) {
        buffer_append_text(out, KEEPALIVE);
        return FLOW_MORE;
    }

    if (event.type == SHELL_END)
        return take_end(execution, &event, out);
    if (event.type == SHELL_DATA && event.detail == SHELL_STDOUT)
        return take_output(execution, event.bytes, event.size, out);

    size_t room = COMPLAINT_MAX - execution->complaint.size;
    buffer_append(&execution->complaint, event.bytes, MIN(event.size, room));
    return FLOW_MORE;
}

/* A client that gives up on a cell interrupts it, so that the next one can run. */
static void release_execution(void *state)
{
    struct execution *execution = state;
    if (execution->is_running)
        call_signal(execution->call, SIGINT);
    buffer_free(&execution->line);
    buffer_free(&execution->complaint);
}

static bool answer_execute(struct exchange *exchange)
{
    struct failure *failure = &exchange->failure;
    json_auto_t *request = exchange_json(exchange);
    if (!request || !check_members(request, "code context_id language env_vars", failure))
        return false;
    if (!check_variables(json_object_get(request, "env_vars"), failure))
        return false;
    if (!json_is_string(json_object_get(request, "code")))
        return refuse(failure, FAILURE_BAD_REQUEST, "the request has no code");
    if (!check_language(exchange, request))
        return false;

    struct execution *execution = xcalloc(1, sizeof *execution);
    execution->tag = token_new();
    exchange->state = execution;
    exchange->release = release_execution;

    CLEANUP(buffer_free) struct buffer cell = {0};
    json_set_text(request, "tag", execution->tag.text);
    json_append_line(&cell, request);
    if (!send_cell(exchange, json_get_text(request, "context_id") ?: DEFAULT_CONTEXT, &cell))
        return false;

    execution->call = exchange->call;
    reply_stream(exchange, MHD_HTTP_OK, "application/x-ndjson", MHD_SIZE_UNKNOWN, produce_results);
    return true;
}

static bool answer_create(struct exchange *exchange)
{
    json_auto_t *request = exchange_json(exchange);
    if (!request || !check_members(request, "language cwd", &exchange->failure))
        return false;
    if (!check_language(exchange, request))
        return false;

    json_t *context = start_context(exchange, token_new().text, json_get_text(request, "cwd"));
    if (context)
        reply_json(exchange, MHD_HTTP_OK, context);
    return context != NULL;
}

static bool answer_list(struct exchange *exchange)
{
    json_auto_t *jobs = vm_list_jobs(exchange->vm);
    json_t *contexts = json_array(), *job;
    size_t i;
    json_array_foreach (jobs, i, job)
        if (context_of(job))
            json_array_append(contexts, context_of(job));

    reply_json(exchange, MHD_HTTP_OK, contexts);
    return true;
}

/* Returns the description that it had, or NULL. */
static json_t *end_context(struct exchange *exchange)
{
    json_auto_t *context = join_context(exchange, exchange->argument);
    if (!context)
        return NULL;

    call_signal(exchange->call, SIGKILL);
    if (!call_finish(exchange->call, &exchange->failure))
        return NULL;

    reply_empty(exchange, MHD_HTTP_NO_CONTENT);
    return json_incref(context);
}

static bool answer_remove(struct exchange *exchange)
{
    json_auto_t *context = end_context(exchange);
    return context != NULL;
}

static bool answer_restart(struct exchange *exchange)
{
    json_auto_t *old = end_context(exchange);
    if (!old)
        return false;

    json_auto_t *context = start_context(exchange, exchange->argument, json_get_text(old, "cwd"));
    return context != NULL;
}

const struct handler execute_code = {.answer = answer_execute};
const struct handler create_context = {.answer = answer_create};
const struct handler list_contexts = {.answer = answer_list};
const struct handler remove_context = {.answer = answer_remove};
const struct handler restart_context = {.answer = answer_restart};

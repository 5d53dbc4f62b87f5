/*
 * E2B's process service. A process is a job, so it runs on when its client leaves, and its output
 * is dropped while nobody listens. Its note holds what `list` shows.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/text.h"
#include "clients/serve/api/guest.h"
#include "clients/serve/api/handlers.h"
#include "clients/serve/http/rpc.h"

#define KILL_PATIENCE_MS 2000

struct stream {
    uint64_t pid;
    bool has_terminal;
    bool has_begun;
    int64_t deadline; /* of a client that has joined, or 0. A starter's time-out kills instead. */
};

static void append_event(struct buffer *out, const char *kind, json_t *event)
{
    rpc_append_message(out, json_pack("{s{so}}", "event", kind, event));
}

static void append_output(struct buffer *out, const struct stream *stream,
                          const struct call_event *event)
{
    const char *name = event->detail == SHELL_STDERR ? "stderr" : "stdout";
    CLEANUP(buffer_free) struct buffer encoded = {0};
    base64_encode(&encoded, event->bytes, event->size);

    json_t *bytes = json_stringn_nocheck(encoded.data ? encoded.data : "", encoded.size);
    append_event(out, "data", json_pack("{so}", stream->has_terminal ? "pty" : name, bytes));
}

static json_t *describe_end(int status)
{
    bool has_exited = WIFEXITED(status);
    const char *signal = sigdescr_np(WTERMSIG(status)) ?: "unknown";
    json_t *text = has_exited ? json_sprintf("exit status %d", WEXITSTATUS(status))
                              : json_sprintf("signal: %s", signal);

    json_t *end = json_pack("{si sb so}", "exitCode", has_exited ? WEXITSTATUS(status) : -1,
                            "exited", has_exited, "status", text);
    if (status != 0)
        json_object_set(end, "error", text);
    return end;
}

static enum flow append_end(struct buffer *out, const struct call_event *event)
{
    struct failure failure;
    if (!call_ended_well(event, &failure)) {
        rpc_append_end(out, &failure);
        return FLOW_END;
    }

    append_event(out, "end", describe_end((int)event->value));
    rpc_append_end(out, NULL);
    return FLOW_END;
}

static enum flow produce_events(struct exchange *exchange, struct buffer *out)
{
    struct stream *stream = exchange->state;
    if (!stream->has_begun) {
        stream->has_begun = true;
        append_event(out, "start", json_pack("{sI}", "pid", (json_int_t)stream->pid));
        return FLOW_MORE;
    }

    struct call_event event;
    if (!rpc_next(exchange->call, stream->deadline, &event))
        append_event(out, "keepalive", json_object());
    else if (event.type == SHELL_DATA)
        append_output(out, stream, &event);
    else if (event.type == SHELL_END)
        return append_end(out, &event);
    return FLOW_MORE;
}

static void reply_events(struct exchange *exchange, struct stream stream)
{
    exchange->state = memcpy(xcalloc(1, sizeof stream), &stream, sizeof stream);
    rpc_reply_stream(exchange, produce_events);
}

static bool read_size(const json_t *request, uint32_t *size, struct failure *failure)
{
    const json_t *given = json_object_get(json_object_get(request, "pty"), "size");
    json_int_t rows = json_get_integer(given, "rows"), columns = json_get_integer(given, "cols");
    if (rows < 1 || columns < 1 || rows > UINT16_MAX || columns > UINT16_MAX)
        return refuse(failure, FAILURE_BAD_REQUEST, "rows and cols are from 1 to 65535");

    *size = SHELL_TERMINAL_SIZE(rows, columns);
    return true;
}

static bool check_config(json_t *config, struct failure *failure)
{
    if (!check_members(config, "cmd args envs cwd", failure))
        return false;
    if (!json_get_text(config, "cmd"))
        return refuse(failure, FAILURE_BAD_REQUEST, "the request names no command");
    if (json_object_get(config, "cwd") && !json_get_text(config, "cwd"))
        return refuse(failure, FAILURE_BAD_REQUEST, "the folder must be text with no NUL");

    size_t i;
    const json_t *word;
    json_array_foreach (json_object_get(config, "args"), i, word)
        if (!json_is_string(word) || strlen(json_string_value(word)) != json_string_length(word))
            return refuse(failure, FAILURE_BAD_REQUEST, "an argument must be text with no NUL");
    return check_variables(json_object_get(config, "envs"), failure);
}

static bool launch(struct exchange *exchange, json_t *request, uint32_t size, uint64_t *pid)
{
    json_t *config = json_object_get(request, "process");
    const json_t *arguments = json_object_get(config, "args");
    struct words argv = {0};
    words_add(&argv, json_get_text(config, "cmd"));
    for (size_t i = 0; i < json_array_size(arguments); i++)
        words_add(&argv, json_string_value(json_array_get(arguments, i)));

    const char *folder = json_get_text(config, "cwd");
    struct shell_request run = {
        .detail = size,
        .value = rpc_timeout_ms(exchange),
        .arguments = argv.items,
        .folder = folder && *folder ? folder : NULL,
    };
    bool has_started =
        guest_start(exchange, run, json_object_get(config, "envs"), json_incref(request), pid);
    free(argv.items);

    /* Clients take "not found" to be about the sandbox or the process. */
    if (!has_started && exchange->failure.status == FAILURE_NOT_FOUND)
        exchange->failure.status = FAILURE_BAD_REQUEST;
    return has_started;
}

static bool takes_input(const json_t *start)
{
    return json_object_get(start, "pty") || !json_is_false(json_object_get(start, "stdin"));
}

static bool answer_start(struct exchange *exchange)
{
    struct failure *failure = &exchange->failure;
    json_auto_t *request = rpc_request(exchange, "process pty tag stdin");
    if (!request || !check_config(json_object_get(request, "process"), failure))
        return false;

    uint32_t size = 0;
    struct stream stream = {.has_terminal = json_object_get(request, "pty") != NULL};
    if (stream.has_terminal && !read_size(request, &size, failure))
        return false;
    if (!launch(exchange, request, size, &stream.pid))
        return false;

    if (!takes_input(request))
        call_end_input(exchange->call);
    reply_events(exchange, stream);
    return true;
}

/* The request that started the job, or NULL if it is no process of this service's. */
static json_t *start_of(const json_t *job)
{
    json_t *note = json_object_get(job, "note");
    return json_is_object(json_object_get(note, "process")) ? note : NULL;
}

static bool is_selected(const json_t *job, const json_t *selector)
{
    const char *tag = json_get_text(selector, "tag");
    if (!start_of(job))
        return false;
    if (tag)
        return json_text_is(start_of(job), "tag", tag);
    return json_get_integer(job, "pid") == json_get_integer(selector, "pid");
}

/* Joins the job that the request selects, and returns its description or NULL. */
static json_t *join(struct exchange *exchange, const json_t *request, enum call_role role)
{
    json_auto_t *jobs = vm_list_jobs(exchange->vm);
    json_t *job;
    size_t i;
    json_array_foreach (jobs, i, job) {
        if (!is_selected(job, json_object_get(request, "process")))
            continue;

        uint32_t channel = (uint32_t)json_get_integer(job, "channel");
        exchange->call =
            call_join(exchange->vm, channel, role, exchange->client, &exchange->failure);
        return exchange->call ? json_incref(job) : NULL;
    }

    return refuse_null(&exchange->failure, FAILURE_NOT_FOUND, "no such process runs");
}

static bool answer_connect(struct exchange *exchange)
{
    json_auto_t *request = rpc_request(exchange, "process");
    json_auto_t *job = request ? join(exchange, request, CALL_LISTENS) : NULL;
    if (!job)
        return false;

    reply_events(exchange, (struct stream){
                               .pid = (uint64_t)json_get_integer(job, "pid"),
                               .has_terminal = json_object_get(start_of(job), "pty") != NULL,
                               .deadline = rpc_deadline(exchange),
                           });
    return true;
}

static bool answer_list(struct exchange *exchange)
{
    json_auto_t *jobs = vm_list_jobs(exchange->vm);
    json_t *processes = json_array(), *job;
    size_t i;
    json_array_foreach (jobs, i, job) {
        json_t *start = start_of(job);
        if (!start)
            continue;
        json_array_append_new(processes,
                              json_pack("{sO sO sO*}", "pid", json_object_get(job, "pid"), "config",
                                        json_object_get(start, "process"), "tag",
                                        json_object_get(start, "tag")));
    }

    reply_json(exchange, MHD_HTTP_OK, json_pack("{so}", "processes", processes));
    return true;
}

static bool answer_input(struct exchange *exchange)
{
    struct failure *failure = &exchange->failure;
    json_auto_t *request = rpc_request(exchange, "process input");
    json_auto_t *job = request ? join(exchange, request, CALL_ONLY_SENDS) : NULL;
    if (!job)
        return false;
    if (!takes_input(start_of(job)) || !json_is_true(json_object_get(job, "input")))
        return refuse(failure, FAILURE_BAD_REQUEST,
                      "its stdin is closed; start the command with stdin: true");

    const json_t *input = json_object_get(request, "input");
    const char *encoded = json_get_text(input, "stdin") ?: json_get_text(input, "pty");
    CLEANUP(buffer_free) struct buffer bytes = {0};
    if (!encoded || !base64_decode(&bytes, encoded, strlen(encoded)))
        return refuse(failure, FAILURE_BAD_REQUEST, "the input is not base64");

    if (bytes.size > 0 && !call_write(exchange->call, bytes.data, bytes.size))
        return refuse(failure, FAILURE_NOT_FOUND, "the process ended before it had all the input");
    reply_json(exchange, MHD_HTTP_OK, json_object());
    return true;
}

static bool answer_close(struct exchange *exchange)
{
    json_auto_t *request = rpc_request(exchange, "process");
    json_auto_t *job = request ? join(exchange, request, CALL_ONLY_SENDS) : NULL;
    if (!job)
        return false;

    call_end_input(exchange->call);
    reply_json(exchange, MHD_HTTP_OK, json_object());
    return true;
}

static bool answer_signal(struct exchange *exchange)
{
    json_auto_t *request = rpc_request(exchange, "process signal");
    json_auto_t *job = request ? join(exchange, request, CALL_ONLY_SENDS) : NULL;
    if (!job)
        return false;

    if (json_text_is(request, "signal", "SIGNAL_SIGTERM")) {
        call_signal(exchange->call, SIGTERM);
    } else if (json_text_is(request, "signal", "SIGNAL_SIGKILL")) {
        /* It is then gone from the next list, unless a slow listener holds its output up. */
        call_signal(exchange->call, SIGKILL);
        call_next(exchange->call, &(struct call_event){0}, KILL_PATIENCE_MS);
    } else {
        return refuse(&exchange->failure, FAILURE_BAD_REQUEST, "the signal is SIGTERM or SIGKILL");
    }

    reply_json(exchange, MHD_HTTP_OK, json_object());
    return true;
}

static bool answer_resize(struct exchange *exchange)
{
    json_auto_t *request = rpc_request(exchange, "process pty");
    json_auto_t *job = request ? join(exchange, request, CALL_ONLY_SENDS) : NULL;
    uint32_t size;
    if (!job || !read_size(request, &size, &exchange->failure))
        return false;
    if (!json_object_get(start_of(job), "pty"))
        return refuse(&exchange->failure, FAILURE_BAD_REQUEST, "the process has no terminal");

    call_resize(exchange->call, (uint16_t)(size >> 16), (uint16_t)size);
    reply_json(exchange, MHD_HTTP_OK, json_object());
    return true;
}

const struct handler start_process = {.answer = answer_start};
const struct handler connect_process = {.answer = answer_connect};
const struct handler list_processes = {.answer = answer_list};
const struct handler send_input = {.answer = answer_input};
const struct handler close_input = {.answer = answer_close};
const struct handler send_signal = {.answer = answer_signal};
const struct handler resize_terminal = {.answer = answer_resize};

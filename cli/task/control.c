/* The control protocol's clients: cutting their input into lines, and queueing their output. */
#include "cli/task/control.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "cli/task/task.h"

#define READ_SIZE      (64 * KIB)
#define UNANSWERED_MAX 1024 /* past either of these a client's input waits */
#define UNSENT_PAUSE   MIB
#define UNSENT_MAX     (512 * MIB) /* past this the client is dropped */

static bool is_listener(const struct control_client *client)
{
    return client->task && !client->left && !client->output_ended;
}

bool control_has_listener(const struct task *task)
{
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++)
        if (is_listener(&task->control.clients[i]))
            return true;
    return false;
}

static bool has_room(const struct control_client *client)
{
    return client->unanswered < UNANSWERED_MAX &&
           client->unsent.size + client->held.size < UNSENT_PAUSE && !task_has_ended(client->task);
}

/* All that follows from a change is done from the loop, so no caller finds its client gone. */
static void review_soon(struct control_client *client)
{
    client->output.events = client->unsent.size ? POLLOUT : 0;
    client->input.deadline = loop_now();
}

static void drop_output(struct control_client *client)
{
    client->output_ended = true;
    client->sent = 0;
    buffer_free(&client->unsent);
}

static void release_replies(struct control_client *client)
{
    if (client->held.size && !client->output_ended)
        buffer_append(&client->unsent, client->held.data, client->held.size);
    buffer_free(&client->held);
    client->awaits_event = false;
}

static void queue(struct control_client *client, const json_t *line)
{
    if (client->unsent.size > UNSENT_MAX)
        drop_output(client);
    bool is_event = json_object_get(line, "event");
    if (!client->output_ended)
        json_append_line(client->awaits_event && !is_event ? &client->held : &client->unsent, line);
    if (is_event)
        release_replies(client);
    review_soon(client);
}

static void send_queued(void *context, int events)
{
    (void)events;
    struct control_client *client = context;
    size_t size = client->unsent.size - client->sent;
    /* A blocking descriptor that polls as writable takes PIPE_BUF bytes without waiting. */
    ssize_t written = write(client->output.fd, client->unsent.data + client->sent,
                            client->is_socket ? size : MIN(size, PIPE_BUF));
    if (written < 0 && errno != EAGAIN && errno != EINTR)
        drop_output(client);
    client->sent += (size_t)MAX(written, 0);
    if (client->sent == client->unsent.size) {
        client->sent = 0;
        buffer_free(&client->unsent);
        review_soon(client);
    }
}

static void answer(struct control_request *request, json_t *reply)
{
    json_t *req = json_object_get(request->json, "req");
    if (req)
        json_object_set(reply, "req", req);
    request->client->unanswered--;
    queue(request->client, reply);
    json_decref(reply);
    json_decref(request->json);
    free(request);
}

void control_reply(struct control_request *request, json_t *fields)
{
    json_t *reply = json_pack("{sb}", "ok", true);
    if (fields)
        json_object_update_new(reply, fields);
    answer(request, reply);
}

void control_refuse(struct control_request *request, const char *code, const char *format, ...)
{
    struct buffer message = {0}, text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    text_escape(&text, message.data, MIN(message.size, sizeof(struct error)));
    answer(request,
           json_pack("{sb s{ss ss}}", "ok", false, "error", "code", code, "message", text.data));
    buffer_free(&message);
    buffer_free(&text);
}

void control_announce(struct task *task, struct control_client *client, json_t *event)
{
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++) {
        struct control_client *each = &task->control.clients[i];
        if (each->task && (!client || each == client))
            queue(each, event);
    }
    json_decref(event);
}

static void take_line(struct control_client *client, const char *line, size_t size)
{
    if (client->skipping || strspn(line, " \t\r") >= size)
        return;
    struct control_request *request = xcalloc(1, sizeof *request);
    struct error error;
    *request = (struct control_request){client->task, client, NULL};
    client->unanswered++;
    if (size > CONTROL_LINE_MAX)
        control_refuse(request, "too_large", "a line may have %llu bytes", CONTROL_LINE_MAX);
    else if (!(request->json = json_parse_object(line, size, &error)))
        control_refuse(request, "bad_json", "%s", error.text);
    else
        control_run(request);
}

static void take_lines(struct control_client *client)
{
    struct buffer *received = &client->received;
    size_t start = 0;
    while (client->scanned < received->size && has_room(client)) {
        const char *newline =
            memchr(received->data + client->scanned, '\n', received->size - client->scanned);
        size_t end = newline ? (size_t)(newline - received->data) : received->size;
        client->scanned = end + (newline != NULL);
        if (newline || end - start > CONTROL_LINE_MAX) {
            take_line(client, received->data + start, end - start);
            client->skipping = !newline;
            start = client->scanned;
        }
    }
    if (start)
        buffer_consume(received, start);
    client->scanned -= start;
}

static void receive(struct control_client *client)
{
    ssize_t size = read(client->input.fd, buffer_reserve(&client->received, READ_SIZE), READ_SIZE);
    buffer_commit(&client->received, (size_t)MAX(size, 0));
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR)) {
        client->input_ended = true;
        buffer_append_text(&client->received, "\n"); /* the last line may lack its own */
    }
}

static void release(struct control_client *client)
{
    loop_remove(&client->task->loop, &client->input);
    loop_remove(&client->task->loop, &client->output);
    buffer_free(&client->received);
    close(client->input.fd);
    *client = (struct control_client){0};
}

static void serve(void *context, int events)
{
    struct control_client *client = context;
    struct task *task = client->task;
    if (events)
        receive(client);
    take_lines(client);
    client->input.events = !client->input_ended && has_room(client) ? POLLIN : 0;
    if (!client->left && (client->input_ended ? !client->received.size : client->output_ended)) {
        client->left = true;
        if (task->control.on_leave)
            task->control.on_leave(client);
    }
    if (!control_has_listener(task))
        approvals_deny_all(task, &control_approver, "the approver has gone away");
    if (client->is_socket && client->left && !client->unanswered && !client->unsent.size)
        release(client);
}

struct control_client *control_add_client(struct task *task, int input, int output)
{
    struct control_client *client = task->control.clients;
    while (client->task)
        if (++client == task->control.clients + CONTROL_CLIENTS_MAX)
            return NULL;
    *client = (struct control_client){
        .task = task,
        .input = {input, POLLIN, 0, serve, client},
        .output = {output, 0, 0, send_queued, client},
        .is_socket = input == output,
    };
    loop_add(&task->loop, &client->input);
    loop_add(&task->loop, &client->output);
    control_greet(client);
    return client;
}

void control_finish(struct task *task)
{
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++) {
        struct control_client *client = &task->control.clients[i];
        if (!client->task)
            continue;
        release_replies(client);
        json_t *event = json_pack("{ss}", "event", "end");
        json_object_update_new(event, result_describe(task));
        control_announce(task, client, event);
        if (client->unsent.size)
            notice_write(client->output.fd, client->unsent.data + client->sent,
                         client->unsent.size - client->sent);
    }
}

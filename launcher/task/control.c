#include "launcher/task/control.h"

#include <assert.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/log/notices.h"
#include "launcher/task/unix_socket.h"

#define READ_SIZE      (64 * KIB)
#define UNANSWERED_MAX 1024 /* past either of these a client's input waits */
#define UNSENT_PAUSE   MIB
#define UNSENT_MAX     (512 * MIB) /* past this the client is dropped */

static bool is_socket(const struct control_client *client)
{
    return client->input.fd == client->output.fd;
}

static bool is_passing_failure(void)
{
    return errno == EAGAIN || errno == EINTR;
}

/* Sending. */

/* All that follows from a change is done from the loop, so no caller finds its client gone. */
static void review_soon(struct control_client *client)
{
    if (client->unsent.size > UNSENT_MAX)
        client->output_ended = true;
    if (client->output_ended || client->sent == client->unsent.size) {
        client->sent = 0;
        buffer_free(&client->unsent);
    }

    bool may_send = client->unsent.size > 0 && !client->awaits_event;
    client->output.events = may_send ? POLLOUT : 0;
    client->input.deadline = loop_now();
}

static void send_some(void *context)
{
    struct control_client *client = context;
    size_t size = client->unsent.size - client->sent;

    /* A blocking descriptor that polls as writable takes PIPE_BUF bytes without waiting. */
    if (!is_socket(client))
        size = MIN(size, PIPE_BUF);

    ssize_t written = write(client->output.fd, client->unsent.data + client->sent, size);
    if (written >= 0)
        client->sent += (size_t)written;
    else if (!is_passing_failure())
        client->output_ended = true;
    review_soon(client);
}

void control_reply(struct control_request *request, json_t *fields)
{
    json_auto_t *reply = json_pack("{sb}", "ok", true);
    json_object_update_new(reply, fields);
    json_object_set(reply, "req", json_object_get(request->json, "req"));

    struct control_client *client = request->client;
    client->unanswered--;
    json_append_line(&client->unsent, reply);
    review_soon(client);

    json_decref(request->json);
    free(request);
}

json_t *control_refusal(const char *code, const char *format, ...)
{
    CLEANUP(buffer_free) struct buffer message = {0}, text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);

    text_escape(&text, message.data, MIN(message.size, sizeof(struct error)));
    return json_pack("{sb s{ss ss}}", "ok", false, "error", "code", code, "message", text.data);
}

static void announce_to(struct control_client *client, const json_t *event)
{
    CLEANUP(buffer_free) struct buffer early_replies = {0};
    if (client->awaits_event) {
        early_replies = client->unsent;
        client->unsent = (struct buffer){0};
        client->awaits_event = false;
    }

    json_append_line(&client->unsent, event);
    buffer_append(&client->unsent, early_replies.data, early_replies.size);
    review_soon(client);
}

void control_announce(struct control *control, struct control_client *client, json_t *event)
{
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++) {
        struct control_client *each = &control->clients[i];
        if (each->control && (!client || client == each))
            announce_to(each, event);
    }
    json_decref(event);
}

void control_announce_at_once(struct control *control, json_t *event)
{
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++) {
        struct control_client *client = &control->clients[i];
        if (!client->control || client->unsent.size >= UNSENT_PAUSE)
            continue;

        announce_to(client, event);
        if (is_socket(client) && client->unsent.size > 0)
            send_some(client);
    }
    json_decref(event);
}

/* Requests. */

static const struct control_op *find_op(const struct control *control, const char *name,
                                        const struct control_service **owner)
{
    for (size_t i = 0; i < control->service_count; i++) {
        *owner = &control->services[i];
        for (const struct control_op *op = (*owner)->ops; op->name; op++)
            if (strcmp(op->name, name) == 0)
                return op;
    }
    return NULL;
}

static bool takes_member(const struct control_op *op, const char *name)
{
    for (const char *const *member = op->members; *member; member++)
        if (strcmp(*member, name) == 0)
            return true;
    return strcmp(name, "op") == 0 || strcmp(name, "req") == 0;
}

static void enqueue(struct control *control, struct control_request *request)
{
    struct control_request **end = &control->queue;
    while (*end)
        end = &(*end)->next;
    *end = request;
}

/* Returns as an op's `run` does. */
static json_t *start_request(struct control_request *request, const char *line, size_t size)
{
    struct control *control = request->client->control;
    if (size > CONTROL_LINE_MAX)
        return control_refusal("too_large", "a line may have %llu bytes", CONTROL_LINE_MAX);

    struct error error;
    request->json = json_parse_object(line, size, &error);
    if (!request->json)
        return control_refusal("bad_json", "%s", error.text);

    const char *name = json_get_text(request->json, "op");
    if (!name)
        return control_refusal("bad_request", "a request needs \"op\", a string");

    const struct control_service *service;
    request->op = find_op(control, name, &service);
    if (!request->op)
        return control_refusal("unknown_op", "there is no op \"%s\" here", name);

    const char *member;
    json_t *value;
    json_object_foreach (request->json, member, value)
        if (!takes_member(request->op, member))
            return control_refusal("bad_request", "%s takes no \"%s\"", name, member);

    request->context = service->context;
    if (!service->queued)
        return request->op->run(request);
    enqueue(control, request);
    return NULL;
}

void control_serve_queue(struct control *control)
{
    struct control_request *request = control->queue;
    if (!request)
        return;

    json_t *reply = request->op->run(request);
    if (!reply)
        return;
    control->queue = request->next;
    control_reply(request, reply);
}

/* Receiving. */

static bool has_room(const struct control_client *client)
{
    return client->unanswered < UNANSWERED_MAX && client->unsent.size < UNSENT_PAUSE &&
           !life_has_ended(client->control->life);
}

static void take_line(struct control_client *client, const char *line, size_t size)
{
    bool is_blank = strspn(line, " \t\r") >= size;
    if (client->skipping || is_blank)
        return;

    struct control_request *request = xcalloc(1, sizeof *request);
    request->client = client;
    client->unanswered++;

    json_t *reply = start_request(request, line, size);
    if (reply)
        control_reply(request, reply);
}

/* A line that is too long is refused as soon as that shows, and its rest is skipped. */
static void take_lines(struct control_client *client)
{
    struct buffer *received = &client->received;
    size_t start = 0;

    while (client->scanned < received->size && has_room(client)) {
        const char *unscanned = received->data + client->scanned;
        const char *newline = memchr(unscanned, '\n', received->size - client->scanned);
        size_t end = newline ? (size_t)(newline - received->data) : received->size;
        client->scanned = newline ? end + 1 : end;
        if (!newline && end - start <= CONTROL_LINE_MAX)
            break;

        take_line(client, received->data + start, end - start);
        client->skipping = !newline;
        start = client->scanned;
    }

    buffer_consume(received, start);
    client->scanned -= start;
}

static void receive(struct control_client *client)
{
    char *room = buffer_reserve(&client->received, READ_SIZE);
    ssize_t size = read(client->input.fd, room, READ_SIZE);
    buffer_commit(&client->received, (size_t)MAX(size, 0));

    if (size == 0 || (size < 0 && !is_passing_failure())) {
        client->input_state = INPUT_CLOSED;
        buffer_append_text(&client->received, "\n"); /* the last line may lack its own */
    }
}

/* Clients. */

bool control_has_listener(const struct control *control)
{
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++) {
        const struct control_client *client = &control->clients[i];
        if (client->control && client->input_state != INPUT_FINISHED && !client->output_ended)
            return true;
    }
    return false;
}

static void remove_client(struct control_client *client)
{
    struct loop *loop = &client->control->life->loop;
    loop_remove(loop, &client->input);
    loop_remove(loop, &client->output);
    buffer_free(&client->received);
    close(client->input.fd);
    *client = (struct control_client){0};
}

/* The lines of one that has closed its side are still served, even if it reads no reply. */
static bool has_finished(const struct control_client *client)
{
    if (client->input_state == INPUT_OPEN)
        return client->output_ended;
    return client->input_state == INPUT_FINISHED || client->received.size == 0;
}

/* For input, and after review_soon. */
static void serve(void *context)
{
    struct control_client *client = context;
    struct control *control = client->control;

    if (client->input.happened)
        receive(client);
    take_lines(client);
    if (has_finished(client))
        client->input_state = INPUT_FINISHED;

    bool may_read = client->input_state == INPUT_OPEN && has_room(client);
    client->input.events = may_read ? POLLIN : 0;

    for (size_t i = 0; i < control->service_count; i++)
        if (control->services[i].deserted && !control_has_listener(control))
            control->services[i].deserted(control->services[i].context);

    bool is_owed_more = client->unanswered > 0 || client->unsent.size > 0 || client->stays;
    if (is_socket(client) && client->input_state == INPUT_FINISHED && !is_owed_more)
        remove_client(client);
}

static struct control_client *find_free_slot(struct control *control)
{
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++)
        if (!control->clients[i].control)
            return &control->clients[i];
    return NULL;
}

struct control_client *control_add_client(struct control *control, int input, int output)
{
    struct control_client *client = find_free_slot(control);
    if (!client)
        return NULL;

    client->control = control;
    loop_watch(&control->life->loop, &client->input, input, POLLIN, serve, client);
    loop_watch(&control->life->loop, &client->output, output, 0, send_some, client);

    for (size_t i = 0; i < control->service_count; i++)
        if (control->services[i].greet)
            control->services[i].greet(control->services[i].context, client);
    return client;
}

/* The socket's mode says the same. This holds even if somebody has changed that. */
static bool is_owner_or_root(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    return peer.uid == geteuid() || peer.uid == 0;
}

static void accept_client(void *context)
{
    static const char busy[] =
        "{\"ok\":false,\"error\":{\"code\":\"busy\",\"message\":\"too many clients\"}}\n";
    struct control *control = context;

    int fd = accept4(control->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    if (!is_owner_or_root(fd)) {
        close(fd);
        return;
    }

    if (!control_add_client(control, fd, fd)) {
        (void)!write(fd, busy, strlen(busy));
        close(fd);
    }
}

bool control_socket_listen(struct control *control, const char *path, struct error *error)
{
    int fd = unix_socket_listen(path, CONTROL_CLIENTS_MAX, error);
    if (fd < 0)
        return fail(error, "--control: %s", error->text);

    control->socket_path = path;
    loop_watch(&control->life->loop, &control->listener, fd, POLLIN, accept_client, control);
    return true;
}

void control_socket_remove(struct control *control)
{
    if (!control->socket_path)
        return;

    unlink(control->socket_path);
    close_fd(&control->listener.fd);
    control->socket_path = NULL;
}

void control_add_service(struct control *control, struct control_service service)
{
    assert(control->service_count < CONTROL_SERVICES_MAX);
    control->services[control->service_count++] = service;
}

void control_finish(struct control *control, json_t *result)
{
    while (control->queue) {
        struct control_request *request = control->queue;
        control->queue = request->next;
        control_reply(request, control_refusal("ended", "the task has ended"));
    }

    json_auto_t *event = json_pack("{ss}", "event", "end");
    json_object_update(event, result);

    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++) {
        struct control_client *client = &control->clients[i];
        if (!client->control)
            continue;

        client->awaits_event = false; /* this one follows the replies */
        announce_to(client, event);
        if (client->unsent.size > 0)
            notice_write(client->output.fd, client->unsent.data + client->sent,
                         client->unsent.size - client->sent);
    }
}

/* The control protocol's clients: accepting them, cutting their input into lines, and replying. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "launcher/task/task.h"

#define READ_SIZE      (64 * KIB)
#define UNANSWERED_MAX 1024 /* past either of these a client's input waits */
#define UNSENT_PAUSE   MIB
#define UNSENT_MAX     (512 * MIB) /* past this the client is dropped */
#define SOCKET_FLAGS   (SOCK_NONBLOCK | SOCK_CLOEXEC)

bool control_has_listener(const struct task *task)
{
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++) {
        const struct control_client *client = &task->control.clients[i];
        if (client->task && !client->left && !client->output_ended)
            return true;
    }
    return false;
}

static bool is_socket(const struct control_client *client)
{
    return client->input.fd == client->output.fd;
}

static bool has_room(const struct control_client *client)
{
    return client->unanswered < UNANSWERED_MAX && client->unsent.size < UNSENT_PAUSE &&
           !client->task->ending.by;
}

/* All that follows from a change is done from the loop, so no caller finds its client gone. */
static void review_soon(struct control_client *client)
{
    client->output_ended |= client->unsent.size > UNSENT_MAX;
    if (client->output_ended || client->sent == client->unsent.size) {
        client->sent = 0;
        buffer_free(&client->unsent);
    }
    client->output.events = client->unsent.size && !client->awaits_event ? POLLOUT : 0;
    client->input.deadline = loop_now();
}

static void send_queued(void *context)
{
    struct control_client *client = context;
    size_t size = client->unsent.size - client->sent;
    /* A blocking descriptor that polls as writable takes PIPE_BUF bytes without waiting. */
    ssize_t written = write(client->output.fd, client->unsent.data + client->sent,
                            is_socket(client) ? size : MIN(size, PIPE_BUF));
    client->output_ended |= written < 0 && errno != EAGAIN && errno != EINTR;
    client->sent += (size_t)MAX(written, 0);
    review_soon(client);
}

void control_reply(struct control_request *request, json_t *fields)
{
    json_auto_t *reply = json_pack("{sb}", "ok", true);
    json_object_update_new(reply, fields);
    json_object_set(reply, "req", json_object_get(request->json, "req"));
    request->client->unanswered--;
    json_append_line(&request->client->unsent, reply);
    review_soon(request->client);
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

static void announce(struct control_client *client, const json_t *event)
{
    CLEANUP(buffer_free) struct buffer early_replies = {0};
    if (client->awaits_event) {
        early_replies = client->unsent;
        client->unsent = (struct buffer){0};
    }
    client->awaits_event = false;
    json_append_line(&client->unsent, event);
    buffer_append(&client->unsent, early_replies.data, early_replies.size);
    review_soon(client);
}

void control_announce(struct task *task, struct control_client *client, json_t *event)
{
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++)
        if (task->control.clients[i].task && (!client || client == &task->control.clients[i]))
            announce(&task->control.clients[i], event);
    json_decref(event);
}

static void take_line(struct control_client *client, const char *line, size_t size)
{
    if (client->skipping || strspn(line, " \t\r") >= size)
        return;
    struct control_request *request = xcalloc(1, sizeof *request);
    *request = (struct control_request){client->task, .client = client};
    client->unanswered++;
    struct error error;
    json_t *reply;
    if (size > CONTROL_LINE_MAX)
        reply = control_refusal("too_large", "a line may have %llu bytes", CONTROL_LINE_MAX);
    else if (!(request->json = json_parse_object(line, size, &error)))
        reply = control_refusal("bad_json", "%s", error.text);
    else
        reply = control_run(request);
    if (reply)
        control_reply(request, reply);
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
    buffer_consume(received, start);
    client->scanned -= start;
}

static void receive(struct control_client *client)
{
    ssize_t size = read(client->input.fd, buffer_reserve(&client->received, READ_SIZE), READ_SIZE);
    buffer_commit(&client->received, (size_t)MAX(size, 0));
    client->input_ended = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
    if (client->input_ended)
        buffer_append_text(&client->received, "\n"); /* the last line may lack its own */
}

static void serve(void *context)
{
    struct control_client *client = context;
    struct task *task = client->task;
    if (client->input.happened)
        receive(client);
    take_lines(client);
    client->input.events = !client->input_ended && has_room(client) ? POLLIN : 0;
    client->left |= client->input_ended ? !client->received.size : client->output_ended;
    if (!control_has_listener(task))
        approvals_deny_all(task, &control_approver, "the approver has gone away");
    if (is_socket(client) && client->left && !client->unanswered && !client->unsent.size) {
        loop_remove(&task->loop, &client->input);
        loop_remove(&task->loop, &client->output);
        buffer_free(&client->received);
        close(client->input.fd);
        *client = (struct control_client){0};
    }
}

struct control_client *control_add_client(struct task *task, int input, int output)
{
    struct control_client *client = task->control.clients;
    while (client->task)
        if (++client == task->control.clients + CONTROL_CLIENTS_MAX)
            return NULL;
    client->task = task;
    loop_watch(&task->loop, &client->input, input, POLLIN, serve, client);
    loop_watch(&task->loop, &client->output, output, 0, send_queued, client);
    control_greet(client);
    return client;
}

void control_finish(struct task *task)
{
    for (struct control_request *request; (request = task->control.queue);) {
        task->control.queue = request->next;
        control_reply(request, control_refusal("ended", "the task has ended"));
    }
    for (size_t i = 0; i < CONTROL_CLIENTS_MAX; i++) {
        struct control_client *client = &task->control.clients[i];
        if (!client->task)
            continue;
        json_auto_t *event = json_pack("{ss}", "event", "end");
        json_object_update_new(event, result_describe(task));
        client->awaits_event = false; /* this one follows the replies */
        announce(client, event);
        if (client->unsent.size)
            notice_write(client->output.fd, client->unsent.data + client->sent,
                         client->unsent.size - client->sent);
    }
}

/* The socket that --control names is its owner's alone, and exists only while it listens. */

static void accept_client(void *context)
{
    static const char busy[] =
        "{\"ok\":false,\"error\":{\"code\":\"busy\",\"message\":\"too many clients\"}}\n";
    struct task *task = context;
    int fd = accept4(task->control.listener.fd, NULL, NULL, SOCKET_FLAGS);
    struct ucred peer;
    bool allowed = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
                   (peer.uid == geteuid() || peer.uid == 0);
    if (allowed && control_add_client(task, fd, fd))
        return;
    if (allowed)
        (void)!write(fd, busy, strlen(busy));
    close_fd(&fd);
}

/* A socket that nothing listens on is what a killed cordon leaves. */
static void sweep(const struct sockaddr_un *address)
{
    struct stat file;
    if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return;
    /* A datagram tells a live stream socket (EPROTOTYPE) from a dead one, and disturbs neither. */
    CLEANUP(close_fd) int probe = socket(AF_UNIX, SOCK_DGRAM | SOCKET_FLAGS, 0);
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) && errno == ECONNREFUSED)
        unlink(address->sun_path);
}

/* It gets its name only once it listens, so a client that sees the name can connect. */
bool control_listen(struct task *task)
{
    const char *path = option_value(task->options, OPTION_CONTROL);
    if (!path)
        return true;
    struct sockaddr_un address = {AF_UNIX, ""}, draft = {AF_UNIX, ""};
    if (strlen(path) > sizeof draft.sun_path - 2)
        return fail(&task->error,
                    "--control: a socket's path may have %zu bytes; use a shorter or relative one",
                    sizeof draft.sun_path - 2);
    memcpy(address.sun_path, path, strlen(path) + 1);
    *stpcpy(draft.sun_path, path) = '~';
    sweep(&address);
    sweep(&draft);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    mode_t usual = umask(0177);
    bool bound = fd >= 0 && bind(fd, (const struct sockaddr *)&draft, sizeof draft) == 0;
    umask(usual);
    bool named = bound && listen(fd, CONTROL_CLIENTS_MAX) == 0 && link(draft.sun_path, path) == 0;
    if (bound)
        unlink(draft.sun_path); /* it succeeds, and so leaves errno */
    if (!named && errno == EEXIST)
        return fail(&task->error, "--control: %s is in use, or is not a socket", path);
    if (!named)
        return fail_errno(&task->error, "--control: cannot listen on %s", path);
    task->control.path = path;
    loop_watch(&task->loop, &task->control.listener, fd, POLLIN, accept_client, task);
    return true;
}

void control_unlisten(struct task *task)
{
    if (!task->control.path)
        return;
    unlink(task->control.path);
    close_fd(&task->control.listener.fd);
    task->control.path = NULL;
}

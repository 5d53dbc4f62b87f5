#include "launcher/apply/courier/send.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/json.h"
#include "launcher/apply/courier/judge.h"
#include "net/exchange.h"
#include "policy/host.h"

#define ANSWER_MAX (16 * MIB) /* of a body. No protocol's report is near that. */

/* A connection's channel, with the latest message that came on it. */
struct client {
    int fd; /* non-blocking */
    struct message message;
    char room[EXCHANGE_PAYLOAD_MAX];
};

static short wait_for(const struct client *client, short events)
{
    struct pollfd polled = {.fd = client->fd, .events = events};

    while (ppoll(&polled, 1, NULL, NULL) < 0 && errno == EINTR)
        continue;
    return polled.revents;
}

/* Gives up once the broker has spoken, since it then reads no more. */
static bool put(const struct client *client, uint32_t type, const void *data, size_t size)
{
    while (!channel_send(client->fd, type, data, size)) {
        if (errno != EAGAIN)
            return false;
        if (wait_for(client, POLLOUT | POLLIN) != POLLOUT)
            return false;
    }
    return true;
}

static bool get(struct client *client)
{
    client->message = (struct message){.data = client->room, .size = sizeof client->room};

    wait_for(client, POLLIN);
    return channel_receive(client->fd, &client->message);
}

/* Returns the URL's target, or NULL if it is no URL that a broker makes. */
static const char *parse_url(const char *url, struct endpoint *endpoint)
{
    if (strncmp(url, "https://", strlen("https://")) == 0)
        endpoint->scheme = SCHEME_HTTPS;
    else if (strncmp(url, "http://", strlen("http://")) == 0)
        endpoint->scheme = SCHEME_HTTP;
    else
        return NULL;

    const char *authority = strstr(url, "//") + strlen("//");
    const char *target = strchrnul(authority, '/');
    if (!authority_parse(authority, (size_t)(target - authority), endpoint))
        return NULL;
    return target;
}

static bool open_exchange(struct client *client, int exchanges, const struct endpoint *endpoint)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) != 0)
        return false;
    client->fd = ends[0];

    /* If the offer fails, this close hangs the channel up, and no answer comes. */
    CLEANUP(free_text) char *text = xasprintf("%s:%u", endpoint->host, endpoint->port);
    struct message offer = {EXCHANGE_OPEN, text, strlen(text), &ends[1], 1};
    channel_send_message(exchanges, &offer);
    close_fd(&ends[1]);

    if (!get(client) || client->message.type != EXCHANGE_OPENED || client->message.size != 1)
        return false;

    /* The scheme has to be the grant's too, or what was shown is not what would be sent. */
    return client->room[0] == (char)endpoint->scheme;
}

/* RFC 9110 §8.6: these say that they are empty, and other methods have no length then. */
static bool always_has_body(const char *method)
{
    return strcmp(method, "POST") == 0 || strcmp(method, "PUT") == 0 ||
           strcmp(method, "PATCH") == 0;
}

static bool put_head(const struct client *client, const struct head *head, const json_t *headers)
{
    CLEANUP(buffer_free) struct buffer payload = {0};

    head_encode(head, &payload);
    for (size_t i = 0; i < json_array_size(headers); i++) {
        const json_t *header = json_array_get(headers, i);
        const char *name = json_get_text(header, "name");

        buffer_append(&payload, name, strlen(name) + 1);
        json_get_bytes(header, "value", &payload);
        buffer_append(&payload, "", 1);
    }
    return put(client, EXCHANGE_REQUEST, payload.data, payload.size);
}

static bool put_request(const struct client *client, const json_t *write, const char *target,
                        struct piece body)
{
    struct head head = {.method = json_get_text(write, "method"), .target = target};
    bool has_body = body.size || always_has_body(head.method);

    head.length = has_body ? (int64_t)body.size : HTTP_NO_BODY;
    if (!put_head(client, &head, json_object_get(write, "headers")))
        return false;
    if (!has_body)
        return true;

    while (body.size) {
        struct piece part = piece_take(&body, EXCHANGE_PAYLOAD_MAX);
        if (!put(client, EXCHANGE_DATA, part.data, part.size))
            return false;
    }
    return put(client, EXCHANGE_END, NULL, 0);
}

/* Returns whether the answer came to its end. What is beyond ANSWER_MAX is read and dropped. */
static bool get_body(struct client *client, struct buffer *body)
{
    while (get(client)) {
        if (client->message.type != EXCHANGE_DATA)
            return client->message.type == EXCHANGE_END;
        if (body->size < ANSWER_MAX)
            buffer_append(body, client->room, client->message.size);
    }
    return false;
}

/* The broker has answered for itself, with the reason as JSON. */
static void read_refusal(const char *outcome, const struct buffer *body, struct send_result *result)
{
    struct error unused;
    json_auto_t *refusal = json_parse_object(body->data, body->size, &unused);

    json_get_bytes(refusal, "reason", &result->reason);
    result->outcome = strcmp(outcome, "unknown") == 0 ? WRITE_UNKNOWN : WRITE_UNSENT;
}

static void get_answer(struct client *client, const struct answered_write *write,
                       struct send_result *result)
{
    CLEANUP(buffer_free) struct buffer typed = {0};
    struct head head;

    if (get(client) && client->message.type == EXCHANGE_RESPONSE)
        buffer_append(&typed, client->room, client->message.size);
    if (!typed.size || !head_decode(&head, typed.data, typed.size)) {
        result->outcome = WRITE_UNKNOWN;
        buffer_append_text(&result->reason, "there was no answer");
        return;
    }

    CLEANUP(buffer_free) struct buffer body = {0};
    buffer_append_text(&body, "");
    bool is_whole = head.length == HTTP_NO_BODY || get_body(client, &body);

    const char *outcome = head_find(&head, EXCHANGE_OUTCOME_HEADER);
    if (outcome) {
        read_refusal(outcome, &body, result);
        return;
    }

    struct answered_write answered = *write;
    answered.head = &head;
    answered.body = (struct piece){body.data, body.size};
    answered.body_is_whole = is_whole;

    result->outcome = judge_answer(&answered, &result->reason);
    result->status = (int)strtol(head.status, NULL, 10);
}

struct send_result send_write(int exchanges, const json_t *write, const char *graphql)
{
    struct send_result result = {.outcome = WRITE_UNSENT};
    struct client client = {.fd = -1};
    struct endpoint endpoint = {0};

    const char *target = parse_url(json_get_text(write, "url"), &endpoint);
    if (!target || !open_exchange(&client, exchanges, &endpoint)) {
        buffer_append_text(&result.reason, "no open grant of the image covers its URL");
        close_fd(&client.fd);
        return result;
    }

    CLEANUP(buffer_free) struct buffer body = {0};
    buffer_append_text(&body, "");
    json_get_bytes(write, "body", &body);
    const struct answered_write sent = {target, graphql, .request = {body.data, body.size}};

    /* Otherwise the broker might wait for the rest. */
    if (!put_request(&client, write, target, sent.request))
        shutdown(client.fd, SHUT_WR);

    get_answer(&client, &sent, &result);
    close_fd(&client.fd);
    return result;
}

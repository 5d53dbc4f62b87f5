#include "launcher/apply/send.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/json.h"
#include "net/exchange.h"
#include "net/http.h"
#include "policy/host.h"

#define SHOWN_MAX   (1 * KIB)
#define DRAINED_MAX (1 * MIB) /* of an answer's body, so that the log has a whole one */

struct client {
    struct life *life;
    int exchanges; /* the link to the broker */
    struct watch watch;
    struct message message;
    char payload[EXCHANGE_PAYLOAD_MAX];
};

/* The broker needs the loop for its log and its approvals, so nothing here may block. */
static bool await(struct client *client, short events)
{
    client->watch.happened = 0;
    client->watch.events = events;
    while (!client->watch.happened && life_turn(client->life))
        continue;
    return !life_has_ended(client->life);
}

/* Gives up once the broker has spoken, since it then reads no more. */
static bool put(struct client *client, uint32_t type, const void *data, size_t size)
{
    while (!channel_send(client->watch.fd, type, data, size))
        if (errno != EAGAIN || !await(client, POLLOUT | POLLIN) ||
            client->watch.happened != POLLOUT)
            return false;
    return true;
}

static bool get(struct client *client, uint32_t type)
{
    client->message = (struct message){.data = client->payload, .size = sizeof client->payload};
    return await(client, POLLIN) && channel_receive(client->watch.fd, &client->message) &&
           client->message.type == type;
}

/* The scheme has to be the grant's too, or what was shown is not what would be sent. */
static bool open_exchange(struct client *client, int *far_end, const char *url, const char **target)
{
    bool secure = strncmp(url, "https://", strlen("https://")) == 0;
    if (!secure && strncmp(url, "http://", strlen("http://")) != 0)
        return false;
    const char *authority = strchr(url, '/') + 2;
    struct endpoint endpoint = {.scheme = secure ? SCHEME_HTTPS : SCHEME_HTTP};
    *target = strchrnul(authority, '/');
    if (!authority_parse(authority, (size_t)(*target - authority), &endpoint))
        return false;
    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%s:%u", endpoint.host, endpoint.port);
    struct message offer = {EXCHANGE_OPEN, text.data, text.size, far_end, 1};
    bool sent = channel_send_message(client->exchanges, &offer);
    close_fd(far_end);
    return sent && get(client, EXCHANGE_OPENED) && client->message.size == 1 &&
           client->payload[0] == (char)endpoint.scheme;
}

static void put_request(struct client *client, const json_t *write, const char *target)
{
    struct buffer body = {0}, payload = {0};
    json_get_bytes(write, "body", &body);
    const char *method = json_get_text(write, "method");
    bool bodiless = body.size == 0 && strcmp(method, "POST") != 0 && strcmp(method, "PUT") != 0 &&
                    strcmp(method, "PATCH") != 0;
    struct head head = {
        .method = method, .target = target, .length = bodiless ? HTTP_NO_BODY : (int64_t)body.size};
    head_encode(&head, &payload);
    const json_t *header;
    size_t i;
    json_array_foreach (json_object_get(write, "headers"), i, header) {
        buffer_printf(&payload, "%s%c", json_get_text(header, "name"), '\0');
        json_get_bytes(header, "value", &payload);
        buffer_append(&payload, "", 1);
    }
    bool ok = put(client, EXCHANGE_REQUEST, payload.data, payload.size);
    for (size_t done = 0; ok && done < body.size; done += EXCHANGE_PAYLOAD_MAX)
        ok = put(client, EXCHANGE_DATA, body.data + done,
                 MIN(body.size - done, EXCHANGE_PAYLOAD_MAX));
    if (!(ok && (bodiless || put(client, EXCHANGE_END, NULL, 0))))
        shutdown(client->watch.fd, SHUT_WR); /* or the broker might wait for the rest */
    buffer_free(&payload);
    buffer_free(&body);
}

static void get_answer(struct client *client, struct answer *answer)
{
    struct head head;
    if (!get(client, EXCHANGE_RESPONSE) ||
        !head_decode(&head, client->payload, client->message.size)) {
        buffer_append_text(&answer->text, "there was no answer");
        return;
    }
    const char *outcome = head_find(&head, EXCHANGE_OUTCOME_HEADER);
    answer->not_sent = outcome && strcmp(outcome, "unknown") != 0;
    long status = strtol(head.status, NULL, 10);
    answer->status = !outcome && status >= 100 && status <= 999 ? (uint16_t)status : 0;

    struct buffer body = {0};
    while (head.length != HTTP_NO_BODY && body.size < DRAINED_MAX && get(client, EXCHANGE_DATA))
        buffer_append(&body, client->payload, client->message.size);
    struct error unused;
    json_t *refusal =
        outcome && body.size ? json_parse_object(body.data, body.size, &unused) : NULL;
    if (!json_get_bytes(refusal, "reason", &answer->text))
        buffer_append(&answer->text, body.data, MIN(body.size, SHOWN_MAX));
    json_decref(refusal);
    buffer_free(&body);
}

void send_write(struct life *life, int exchanges, const json_t *write, struct answer *answer)
{
    *answer = (struct answer){0};
    int ends[2];
    if (!channel_pair(ends)) {
        buffer_printf(&answer->text, "cannot make a socket: %s", strerror(errno));
        return;
    }
    struct client client = {.life = life, .exchanges = exchanges};
    loop_watch(&life->loop, &client.watch, ends[0], 0, NULL, NULL);
    const char *target;
    if (fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 &&
        open_exchange(&client, &ends[1], json_get_text(write, "url"), &target)) {
        put_request(&client, write, target);
        get_answer(&client, answer);
    } else {
        buffer_append_text(&answer->text, "no open grant of the image covers its URL");
    }
    loop_remove(&life->loop, &client.watch);
    close(ends[0]);
    close_fd(&ends[1]);
}

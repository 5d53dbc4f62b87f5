/* The client may be a gateway that has been taken over, so nothing that it concluded is believed.
 */
#include "net/broker/receive.h"

#include <ctype.h>

#include "net/launcher_protocol.h"
#include "policy/aws.h"

#define HELD_BYTES_MAX (4 * NET_HELD_BODY_MAX) /* of all requests together */
#define HEAD_EXTRA_MAX 32                      /* the length, which a typed head has besides */

/* A target that rules would refuse may hold any bytes, and is cut short here. */
static void make_url(struct request *request)
{
    const struct connection *connection = request->connection;
    const char *scheme = connection->endpoint.scheme == SCHEME_HTTPS ? "https" : "http";
    const char *target = request->head.target;

    struct buffer *url = &request->url;
    url->size = 0;
    buffer_printf(url, "%s://%s%s", scheme, connection->authority, target[0] == '/' ? "" : "/");

    size_t end = url->size + TARGET_SIZE_MAX;
    for (const char *at = target; *at && url->size < end; at++) {
        if (isgraph((unsigned char)*at))
            buffer_append(url, at, 1);
        else
            buffer_printf(url, "%%%02X", (unsigned char)*at);
    }
}

/* RFC 9110 §7.8 lets a server ignore an upgrade, which is what becomes of h2c and all others. */
static enum request_kind kind_of(const struct head *head)
{
    const char *upgrade = head_find(head, "Upgrade");
    bool bodiless = head->length == 0 || head->length == HTTP_NO_BODY;

    if (upgrade && strcasecmp(upgrade, "websocket") == 0 && strcmp(head->method, "GET") == 0 &&
        bodiless)
        return REQUEST_WEBSOCKET;
    return REQUEST_HTTP;
}

bool receive_head(struct request *request)
{
    struct piece payload = request->connection->client.payload;
    if (payload.size > HEAD_SIZE_MAX + HEAD_EXTRA_MAX)
        return false;

    buffer_append(&request->head_text, payload.data, payload.size);
    if (!head_decode(&request->head, request->head_text.data, request->head_text.size))
        return false;

    request->kind = kind_of(&request->head);
    request->body_state = request->head.length == HTTP_NO_BODY ? BODY_HELD : BODY_ARRIVING;
    make_url(request);
    return true;
}

static bool names_dialled_host(const struct connection *connection, const char *authority)
{
    /* RFC 3986 §3.2.3: an empty port is the scheme's own. */
    size_t size = strlen(authority);
    if (size && authority[size - 1] == ':')
        size--;

    struct endpoint named = {.scheme = connection->endpoint.scheme};
    return authority_parse(authority, size, &named) &&
           endpoint_covers(&connection->endpoint, &named);
}

static bool normalise_target(struct request *request)
{
    const struct connection *connection = request->connection;
    const char *target = request->head.target;

    /* RFC 9112 §3.2.2: the target may be a whole URL. */
    struct endpoint named;
    const char *path = url_parse(target, &named);
    if (path) {
        if (named.scheme != connection->endpoint.scheme ||
            !endpoint_covers(&connection->endpoint, &named))
            return deny(&request->failure, "the URL is not at the host that was dialled");
        buffer_append_text(&request->target, path[0] == '/' ? "" : "/");
        target = path;
    }
    buffer_append_text(&request->target, target);

    /* To S3, a/./b and a/b are two objects. */
    const struct credential *credential = &connection->route->grant->credential;
    if (credential->kind != CREDENTIAL_SIGV4 || !aws_is_s3(credential->service))
        target_remove_dot_segments(request->target.data);

    request->head.target = request->target.data;
    make_url(request);
    return true;
}

/* Drops what the task has put in the credential's place, and what would hide the credential's echo.
 */
static void clear_credentials_headers(const struct credential *form, struct head *head)
{
    if (form->kind == CREDENTIAL_NONE)
        return;
    head_remove(head, form->header);

    /* An echo can be masked only in what is not compressed. */
    head_remove(head, "Accept-Encoding");
    head_remove(head, "Grpc-Accept-Encoding");
    head_remove(head, "Sec-WebSocket-Extensions");
}

bool receive_normalise(struct request *request)
{
    struct head *head = &request->head;
    const char *host = head_find(head, "Host");
    if (host && !names_dialled_host(request->connection, host))
        return deny(&request->failure, "Host is not the host that was dialled");

    head_remove_hop_fields(head);
    head_remove(head, "Host");
    head_remove(head, "Content-Length");
    clear_credentials_headers(&request->connection->route->grant->credential, head);

    return normalise_target(request);
}

static bool search_for_override(struct request *request, const char *bytes, size_t size)
{
    const char *name = field_search_feed(&request->override_search, bytes, size);
    if (name)
        return deny(&request->failure, "a %s field could override the method", name);
    return true;
}

bool receive_search_for_override(struct request *request)
{
    request->override_search.type = body_type_of(head_headers(&request->head));
    request->override_search.names = override_fields;

    struct piece held = {request->body.data, request->body.size};
    while (held.size) {
        struct piece part = piece_take(&held, EXCHANGE_PAYLOAD_MAX);
        if (!search_for_override(request, part.data, part.size))
            return false;
        if (held.size)
            fiber_yield();
    }
    return true;
}

bool receive_body(struct request *request, struct piece *data)
{
    struct exchange *client = &request->connection->client;
    *data = (struct piece){"", 0};
    if (!exchange_receive(client))
        return give_up(&request->failure, "the request's body broke off");

    bool end = client->type == EXCHANGE_END;
    if (!end && (client->type != EXCHANGE_DATA || !client->payload.size))
        return give_up(&request->failure, "the request's body broke off");
    if (!end)
        *data = client->payload;
    request->received += (int64_t)data->size;

    /* Bytes past the stated length would be a second request, which nobody had judged. */
    int64_t length = request->head.length;
    if (length >= 0 && (request->received > length || (end && request->received != length)))
        return deny(&request->failure, "the body is not of the stated length");

    if (!end)
        return search_for_override(request, data->data, data->size);
    request->body_state = BODY_STREAMED;
    return true;
}

static bool keep(struct request *request, struct piece data)
{
    struct broker *broker = request->connection->broker;
    if (MAX(request->received, request->head.length) > (int64_t)NET_HELD_BODY_MAX)
        return exceed(&request->failure, "held_body",
                      "this request must be held whole, so its body may have at most %llu MiB",
                      NET_HELD_BODY_MAX / MIB);
    if (broker->held_bytes + data.size > HELD_BYTES_MAX)
        return exceed(&request->failure, "held_bytes", "%llu MiB of requests are held already",
                      HELD_BYTES_MAX / MIB);

    broker->held_bytes += data.size;
    buffer_append(&request->body, data.data, data.size);
    return true;
}

bool receive_whole_body(struct request *request)
{
    if (request->body_state == BODY_HELD)
        return true;

    while (request->body_state == BODY_ARRIVING) {
        struct piece data;
        if (!receive_body(request, &data))
            return false;
        if (!keep(request, data))
            return false;
    }

    request->head.length = request->received;
    request->body_state = BODY_HELD;
    return true;
}

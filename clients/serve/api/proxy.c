/*
 * A request for a server inside a sandbox. It is written afresh on a connection of its own, which
 * the shell relays. The response is the guest's, and so hostile: it is parsed, bounded, and framed
 * anew, so that it cannot reach into the client's next request.
 */
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "clients/serve/api/handlers.h"
#include "clients/serve/api/tunnel.h"
#include "net/http.h"

/* What concerns only the client's connection, and the keys and tokens, which no guest may see. */
static const char *const withheld[] = {
    "Connection",     "Keep-Alive",       "Proxy-Connection", "TE",
    "Trailer",        "Upgrade",          "Expect",           "Transfer-Encoding",
    "Content-Length", "X-API-Key",        "X-Access-Token",   "E2B-Traffic-Access-Token",
    "E2b-Sandbox-Id", "E2b-Sandbox-Port",
};

struct relay {
    bool is_chunked; /* the request's body */
    bool wants_upgrade;
    struct buffer received;
    struct body body; /* the response's */
};

static enum MHD_Result append_header(void *head, enum MHD_ValueKind kind, const char *name,
                                     const char *value)
{
    (void)kind;
    /* Guard: withheld-headers */
    for (size_t i = 0; i < ARRAY_COUNT(withheld); i++)
        if (strcasecmp(name, withheld[i]) == 0)
            return MHD_YES;

    buffer_printf(head, "%s: %s\r\n", name, value ? value : "");
    return MHD_YES;
}

static void write_head(const struct exchange *exchange, struct buffer *head)
{
    struct relay *relay = exchange->state;
    buffer_printf(head, "%s %s HTTP/1.1\r\n", exchange->method, exchange->target);
    MHD_get_connection_values(exchange->connection, MHD_HEADER_KIND, append_header, head);

    const char *length = exchange_header(exchange, MHD_HTTP_HEADER_CONTENT_LENGTH);
    relay->is_chunked = exchange_header(exchange, MHD_HTTP_HEADER_TRANSFER_ENCODING) != NULL;
    if (relay->is_chunked)
        buffer_append_text(head, "Transfer-Encoding: chunked\r\n");
    else if (length)
        buffer_printf(head, "Content-Length: %s\r\n", length);

    const char *upgrade = exchange_header(exchange, MHD_HTTP_HEADER_UPGRADE);
    relay->wants_upgrade = upgrade && strcasecmp(upgrade, "websocket") == 0;
    if (relay->wants_upgrade)
        buffer_append_text(head, "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    else
        buffer_append_text(head, "Connection: close\r\n\r\n");
}

static void release_relay(void *state)
{
    struct relay *relay = state;
    buffer_free(&relay->received);
}

/* A write that fails is no error here: the server may have answered early, and that is read next.
 */
static bool begin_relay(struct exchange *exchange)
{
    struct failure *failure = &exchange->failure;
    exchange->state = xcalloc(1, sizeof(struct relay));
    exchange->release = release_relay;

    struct shell_request request = {SHELL_CONNECT, .value = exchange->port};
    exchange->call = call_open(exchange->vm, &request, exchange->client, failure);
    if (!exchange->call)
        return false;
    if (!call_await_open(exchange->call, &(uint64_t){0}, failure))
        return refuse(failure, MHD_HTTP_BAD_GATEWAY, "cannot reach port %u of the sandbox: %s",
                      exchange->port, failure->error.text);

    CLEANUP(buffer_free) struct buffer head = {0};
    write_head(exchange, &head);
    call_write(exchange->call, head.data, head.size);
    return true;
}

static bool take_body(struct exchange *exchange, const char *bytes, size_t size)
{
    const struct relay *relay = exchange->state;
    CLEANUP(buffer_free) struct buffer framed = {0};
    body_append(&framed, (struct piece){bytes, size}, relay->is_chunked);
    call_write(exchange->call, framed.data, framed.size);
    return true;
}

/* Adds what comes next to `received`. FLOW_END means that the server has closed its side. */
static enum flow receive(struct exchange *exchange)
{
    struct relay *relay = exchange->state;
    struct call_event event = call_await(exchange->call);
    if (event.type == SHELL_EOF)
        return FLOW_END;
    if (event.type == SHELL_END)
        return FLOW_BROKEN;

    buffer_append(&relay->received, event.bytes, event.size);
    return FLOW_MORE;
}

/* The head's strings lie in `text`. What follows it stays in `received`. */
static bool receive_head(struct exchange *exchange, struct head *head, struct buffer *text)
{
    struct relay *relay = exchange->state;
    struct buffer *received = &relay->received;
    size_t size;
    buffer_append(received, "", 0);
    while ((size = head_measure(received->data, MIN(received->size, HEAD_SIZE_MAX))) == 0) {
        if (received->size >= HEAD_SIZE_MAX || receive(exchange) != FLOW_MORE)
            return refuse(&exchange->failure, MHD_HTTP_BAD_GATEWAY,
                          "port %u of the sandbox gave no HTTP response", exchange->port);
    }

    text->size = 0;
    buffer_append(text, received->data, size);
    buffer_consume(received, size);

    bool is_to_head = strcmp(exchange->method, MHD_HTTP_METHOD_HEAD) == 0;
    const char *fault = head_parse_response(head, text->data, size, is_to_head);
    if (fault)
        return refuse(&exchange->failure, MHD_HTTP_BAD_GATEWAY,
                      "the response of port %u of the sandbox is malformed: %s", exchange->port,
                      fault);
    return true;
}

static enum flow produce_body(struct exchange *exchange, struct buffer *out)
{
    struct relay *relay = exchange->state;
    struct piece input = {relay->received.data, relay->received.size}, data;
    do {
        if (body_decode(&relay->body, &input, &data))
            return FLOW_BROKEN;
        if (data.size > 0)
            buffer_append(out, data.data, data.size);
    } while (data.size > 0);
    buffer_consume(&relay->received, relay->received.size - input.size);

    if (relay->body.state == BODY_DONE)
        return FLOW_END;
    if (out->size > 0)
        return FLOW_MORE;

    enum flow flow = receive(exchange);
    return flow == FLOW_END && relay->body.state != BODY_TO_END ? FLOW_BROKEN : flow;
}

/* A cookie that names a domain would reach every other sandbox's pages. */
static bool names_a_domain(const char *cookie)
{
    for (const char *at = strchr(cookie, ';'); at; at = strchr(at + 1, ';'))
        if (strncasecmp(at + 1 + strspn(at + 1, " \t"), "domain", strlen("domain")) == 0)
            return true;
    return false;
}

static bool is_passed_on(const char *name, const char *value)
{
    /* Guard: cookie-domains */
    if (strcasecmp(name, MHD_HTTP_HEADER_SET_COOKIE) == 0)
        return !names_a_domain(value);
    return strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) != 0;
}

static uint64_t size_of_body(const struct head *head)
{
    if (head->length >= 0)
        return (uint64_t)head->length;
    if (head->length != HTTP_NO_BODY)
        return MHD_SIZE_UNKNOWN;

    /* The answer to HEAD tells the size of a body that it does not have. */
    const char *length = head_find(head, MHD_HTTP_HEADER_CONTENT_LENGTH);
    return length ? strtoull(length, NULL, 10) : 0;
}

static bool answer_relay(struct exchange *exchange)
{
    struct relay *relay = exchange->state;
    if (relay->is_chunked)
        call_write(exchange->call, "0\r\n\r\n", 5);

    struct head head;
    unsigned status;
    CLEANUP(buffer_free) struct buffer text = {0};
    do {
        if (!receive_head(exchange, &head, &text))
            return false;
        status = (unsigned)strtoul(head.status, NULL, 10);
    } while (status < MHD_HTTP_OK && status != MHD_HTTP_SWITCHING_PROTOCOLS);

    if (status != MHD_HTTP_SWITCHING_PROTOCOLS) {
        relay->body = body_begin(&head);
        /* Guard: one-response */
        reply_stream(exchange, status, NULL, size_of_body(&head), produce_body);
    } else if (relay->wants_upgrade) {
        buffer_append(&exchange->unsent, relay->received.data, relay->received.size);
        reply_tunnel(exchange);
        reply_add_header(exchange, MHD_HTTP_HEADER_UPGRADE, "websocket");
    } else {
        return refuse(&exchange->failure, MHD_HTTP_BAD_GATEWAY, "the server upgraded unasked");
    }

    head_remove_hop_fields(&head);
    for (size_t i = 0; i < head.count; i++)
        if (is_passed_on(head.fields[i].name, head.fields[i].value))
            reply_add_header(exchange, head.fields[i].name, head.fields[i].value);
    return true;
}

const struct handler relay_to_port = {begin_relay, take_body, answer_relay};

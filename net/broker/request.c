/* Judges a request by its typed fields. Nothing that the gateway concluded is believed. */
#include "net/broker/request.h"

#include <ctype.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "net/launcher_protocol.h"
#include "policy/graphql.h"
#include "policy/rule.h"

#define HELD_BYTES_MAX (4 * NET_HELD_BODY_MAX) /* of all requests together */
#define SMALL_BODY_MAX (256 * KIB) /* a read's body that is checked whole before it is begun */

/* Servers and their proxies let these stand for the method, the path or the host. */
/* clang-format off */
static const char *const overrides[] = {
    "X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override", "X-Original-Method",
    "X-Forwarded-Method", "X-Original-URL", "X-Original-URI", "X-Rewrite-URL", "X-Forwarded-URI",
    "X-Forwarded-Path", "X-Forwarded-Prefix", "X-Envoy-Original-Path", "X-Forwarded-Host",
    "X-Original-Host", "X-Host", "Forwarded",
};
/* clang-format on */

json_t *request_record(const struct request *request, const char *decision)
{
    return json_pack("{ss ss ss ss* ss*}", "method", request->head.method, "url", request->url.data,
                     "decision", decision, "rule", request->decision.rule, "digest",
                     request->digest.text[0] ? request->digest.text : NULL);
}

bool request_read_body(struct request *request, struct fiber *self, struct piece *data)
{
    struct connection *connection = request->connection;
    struct message *message = &connection->message;
    *data = (struct piece){message->data, 0};
    if (request->body_ended)
        return true;
    if (!exchange_receive(self, connection->client, message) ||
        message->type != (message->size ? EXCHANGE_DATA : EXCHANGE_END))
        return give_up(connection, "the request's body broke off");
    request->received += message->size;
    request->body_ended = !message->size;
    /* Bytes past the stated length would be a second request, which nobody had judged. */
    int64_t length = request->head.length;
    if (length >= 0 && (request->body_ended ? request->received != (uint64_t)length
                                            : request->received > (uint64_t)length))
        return deny(connection, "the body is not of the stated length");
    if (request->form && form_names(&request->form_window, "_method", message->data, message->size))
        return deny(connection, "a _method field could override the method");
    data->size = message->size;
    return true;
}

static bool hold_body(struct request *request)
{
    struct connection *connection = request->connection;
    size_t *held_bytes = &connection->broker->held_bytes;
    for (struct piece data; !request->body_ended;) {
        if (!request_read_body(request, connection->main, &data))
            return false;
        if (MAX((int64_t)request->received, request->head.length) > (int64_t)NET_HELD_BODY_MAX)
            return deny(connection,
                        "this request must be held whole, so its body may have at most %llu MiB",
                        NET_HELD_BODY_MAX / MIB);
        if (*held_bytes + data.size > HELD_BYTES_MAX)
            return deny(connection, "%llu MiB of requests are held already", HELD_BYTES_MAX / MIB);
        *held_bytes += data.size;
        buffer_append(&request->body, data.data, data.size);
    }
    if (request->head.length != HTTP_NO_BODY)
        request->head.length = (int64_t)request->body.size;
    request->held = true;
    return true;
}

static bool host_agrees(const struct request *request)
{
    const struct endpoint *dialled = &request->connection->endpoint;
    struct endpoint named = {.scheme = dialled->scheme};
    size_t count;
    const char *host = head_find(&request->head, "Host", &count);
    return !host || (count == 1 && authority_parse(host, strlen(host), &named) &&
                     endpoint_covers(dialled, &named));
}

/* Refuses headers that would get round the rules, and removes those that the broker writes. */
static bool screen_headers(struct request *request)
{
    struct connection *connection = request->connection;
    struct head *head = &request->head;
    if (!host_agrees(request))
        return deny(connection, "Host is not the host that was dialled");
    for (size_t i = 0; i < ARRAY_COUNT(overrides); i++)
        if (head_remove(head, overrides[i]))
            return deny(connection, "the %s header could carry the request past a rule",
                        overrides[i]);
    /* A server behind CGI takes Content_Type for the header that says how to read the body. */
    for (const struct field *field = head->fields; field < head->fields + head->count; field++)
        if (!strncasecmp(field->name, "Content", 7) && strpbrk(field->name, "!#$%&'*+.^_`|~"))
            return deny(connection, "the %s header could be taken for another", field->name);
    const char *upgrade = head_find(head, "Upgrade", NULL);
    request->websocket = upgrade && strcasecmp(upgrade, "websocket") == 0 &&
                         strcmp(head->method, "GET") == 0 && head->length <= 0 &&
                         head->length != HTTP_UNKNOWN_LENGTH;
    if (upgrade && !request->websocket)
        return deny(connection,
                    "only a GET may upgrade, and only to WebSocket; HTTP/2 needs a `tcp` grant");
    head_remove_hop_fields(head);
    head_remove(head, "Host");
    head_remove(head, "Content-Length");
    const struct credential *credential = &connection->route->grant->credential;
    if (credential->kind != CREDENTIAL_NONE) {
        head_remove(head, credential->header);
        /* An echo of the secret can be found only in what is not compressed. */
        head_remove(head, "Accept-Encoding");
        head_remove(head, "Sec-WebSocket-Extensions");
    }
    return true;
}

static bool judge_graphql(struct request *request)
{
    if (!hold_body(request))
        return false;
    const struct head *head = &request->head;
    size_t types;
    const char *type = head_find(head, "Content-Type", &types);
    bool reads =
        types <= 1 && !head_find(head, "Content-Encoding", NULL) &&
        graphql_request_reads(head->method, target_query(head->target), type, &request->body);
    request->decision.verdict = reads ? VERDICT_READ : VERDICT_WRITE;
    return true;
}

/* Web frameworks let a field of a form choose the method, and take an untyped body for a form. */
static bool may_be_form(const struct request *request)
{
    const struct head *head = &request->head;
    size_t types;
    const char *type = head_find(head, "Content-Type", &types);
    bool matters = strcmp(head->method, "POST") == 0 || request->decision.verdict == VERDICT_READ;
    return matters && head->length != HTTP_NO_BODY &&
           (types != 1 || !*type || strcasestr(type, "multipart/") || strcasestr(type, "form"));
}

static bool is_searchable(const struct head *head)
{
    size_t types;
    const char *type = head_find(head, "Content-Type", &types);
    for (const char *at = type; at && (at = strcasestr(at, "charset"));) {
        at += strlen("charset");
        at += strspn(at, "=\"");
        if (strncasecmp(at, "utf-8", 5) != 0 && strncasecmp(at, "iso-8859-", 9) != 0 &&
            strncasecmp(at, "us-ascii", 8) != 0)
            return false;
    }
    return !types || (types == 1 && !head_find(head, "Content-Encoding", NULL));
}

static bool judge_form(struct request *request)
{
    const struct grant *grant = request->connection->route->grant;
    struct decision *decision = &request->decision;
    const char *method = request->head.method;
    if (!is_searchable(&request->head))
        return deny(
            request->connection,
            "a form must have one type, no compression, and UTF-8 or the like as its charset");
    if (decision->verdict != VERDICT_READ || !decide_form(grant, decision, method, NULL))
        return true;
    if (!hold_body(request))
        return false;
    const char *rule = decide_form(grant, decision, method, &request->body);
    if (rule)
        *decision = (struct decision){VERDICT_WRITE, .rule = rule};
    return true;
}

static bool judge(struct request *request)
{
    struct connection *connection = request->connection;
    const struct grant *grant = connection->route->grant;
    struct decision *decision = &request->decision;
    if (!screen_headers(request))
        return false;
    *decision =
        decide_request(grant, request->head.method, request->head.target, request->websocket);
    if (decision->verdict == VERDICT_DENY)
        return deny(connection, "%s", decision->reason);
    request->form = may_be_form(request);
    if (decision->verdict == VERDICT_GRAPHQL ? !judge_graphql(request)
                                             : request->form && !judge_form(request))
        return false;
    int64_t length = request->head.length;
    bool whole = decision->verdict == VERDICT_WRITE || grant->credential.kind == CREDENTIAL_SIGV4 ||
                 (length != HTTP_UNKNOWN_LENGTH && length <= (int64_t)SMALL_BODY_MAX);
    if (whole && !hold_body(request))
        return false;
    if (decision->verdict == VERDICT_WRITE)
        return hold_for_approval(request);
    return connection_admit(connection, false, "request", request_record(request, "allowed"));
}

/* The spec lines that would allow this request, if there are any. */
static void write_advice(const struct request *request, struct buffer *out)
{
    const char *method = request->head.method, *target = request->head.target;
    bool reads = !strcmp(method, "GET") || !strcmp(method, "HEAD") || !strcmp(method, "OPTIONS");
    const char *key = request->websocket ? "websocket" : reads ? "read" : "write";
    enum rule_kind kind = request->websocket ? RULE_WEBSOCKET : reads ? RULE_READ : RULE_WRITE;
    struct buffer rule = {0};
    struct error unused;
    if (!request->websocket)
        buffer_printf(&rule, "%s ", method);
    /* A star that the task chose must not become a wildcard in the operator's spec. */
    percent_encode(&rule, target, strcspn(target, "?"), "/%@:+,=;!$&()");
    if (request->decision.grantable && rule_check(rule.data, kind, &unused))
        buffer_printf(out, "  grants:\n    %s:\n      %s: [\"%s\"]%s",
                      request->connection->route->grant->name, key, rule.data,
                      strcmp(method, "POST") == 0 ? "  # or `read`, if it changes nothing" : "");
    buffer_free(&rule);
}

/* Takes the reference to `body`. */
static bool answer(struct request *request, const char *status, const char *reason,
                   const char *outcome, json_t *body)
{
    struct fiber *self = request->connection->main;
    int client = request->connection->client;
    struct buffer text = {0}, payload = {0};
    json_append_line(&text, body);
    json_decref(body);
    bool headless = strcmp(request->head.method, "HEAD") == 0;
    struct head head = {
        .status = status, .reason = reason, .length = headless ? HTTP_NO_BODY : (int64_t)text.size};
    head_add(&head, "Content-Type", "application/json");
    head_add(&head, EXCHANGE_OUTCOME_HEADER, outcome);
    head_encode(&head, &payload);
    self->cancelled = false;
    self->deadline = 0;
    bool sent = exchange_send(self, client, EXCHANGE_RESPONSE, payload.data, payload.size) &&
                (headless || (exchange_send(self, client, EXCHANGE_DATA, text.data, text.size) &&
                              exchange_send(self, client, EXCHANGE_END, NULL, 0)));
    buffer_free(&payload);
    buffer_free(&text);
    return sent;
}

/* Logs why the server's answer did not reach the client, and tells the client if it still can. */
static bool explain(struct request *request)
{
    struct connection *connection = request->connection;
    if (request->plan_id)
        return answer(request, "403", "Forbidden", "planned",
                      json_pack("{ss sI}", "error", "planned", "id", request->plan_id));
    /* "Denied" promises that nothing changed. */
    bool denied =
        connection->failure == FAILURE_DENIED && !connection->committed && !request->answered;
    struct buffer subject = {0}, advice = {0};
    buffer_printf(&subject, "%s %s", request->head.method, request->url.data);
    write_advice(request, &advice);
    connection->phase = PHASE_JUDGING;
    if (denied)
        connection_log_denial(connection, "request", request_record(request, "denied"),
                              subject.data, advice.data);
    else
        connection_log_failure(connection, subject.data);

    json_t *body = json_pack("{ss ss ss ss ss*}", "error", denied ? "denied" : "upstream", "method",
                             request->head.method, "url", request->url.data, "reason",
                             connection->reason.text, "spec", advice.data);
    buffer_free(&subject);
    buffer_free(&advice);
    const char *outcome = request->sent ? "unknown" : "not-sent";
    if (request->answered) {
        json_decref(body);
        return false;
    }
    if (denied)
        return answer(request, "403", "Forbidden", "denied", body);
    if (connection->failure == FAILURE_TIMEOUT)
        return answer(request, "504", "Gateway Timeout", outcome, body);
    return answer(request, "502", "Bad Gateway", outcome, body);
}

/* A target that rules would refuse may hold any bytes, and is cut short here. */
static void write_url(struct request *request)
{
    const struct endpoint *endpoint = &request->connection->endpoint;
    const char *target = request->head.target;
    buffer_printf(&request->url, "http%s://%s%s", endpoint->scheme == SCHEME_HTTPS ? "s" : "",
                  request->connection->authority.data, target[0] == '/' ? "" : "/");
    size_t end = request->url.size + TARGET_SIZE_MAX;
    for (; *target && request->url.size < end; target++) {
        if (isgraph((unsigned char)*target))
            buffer_append(&request->url, target, 1);
        else
            percent_encode(&request->url, target, 1, "");
    }
}

bool request_serve(struct connection *connection)
{
    struct request request = {.connection = connection};
    buffer_append(&request.text, connection->message.data, connection->message.size);
    bool more = request.text.size <= HEAD_SIZE_MAX + 32 &&
                head_decode(&request.head, request.text.data, request.text.size);
    if (more) {
        write_url(&request);
        request.body_ended = request.head.length == HTTP_NO_BODY;
        more = (judge(&request) && forward_request(&request)) || explain(&request);
    }
    connection->committed = false;
    connection->broker->held_bytes -= request.body.size;
    buffer_free(&request.body);
    buffer_free(&request.form_window);
    buffer_free(&request.url);
    buffer_free(&request.text);
    return more && request.status != 101;
}

/* Judges a request by its typed fields. Nothing that the gateway concluded is believed. */
#include <ctype.h>

#include "net/broker/broker.h"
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

bool request_read_body(struct request *request, struct piece *data)
{
    struct exchange *client = request->client;
    *data = (struct piece){0};
    if (!exchange_receive(client) ||
        client->type != (client->payload.size ? EXCHANGE_DATA : EXCHANGE_END))
        return give_up(request, "the request's body broke off");
    *data = client->payload;
    request->received += (int64_t)data->size;
    request->body_ended = !data->size;
    /* Bytes past the stated length would be a second request, which nobody had judged. */
    int64_t length = request->head.length;
    if (length >= 0 && (data->size ? request->received > length : request->received != length))
        return deny(request, "the body is not of the stated length");
    if (request->form && form_names(&request->form_window, "_method", data->data, data->size))
        return deny(request, "a _method field could override the method");
    return true;
}

static bool hold_body(struct request *request)
{
    for (struct piece data; !request->body_ended;) {
        if (!request_read_body(request, &data))
            return false;
        if (MAX(request->received, request->head.length) > (int64_t)NET_HELD_BODY_MAX)
            return exceed(request, "held_body",
                          "this request must be held whole, so its body may have at most %llu MiB",
                          NET_HELD_BODY_MAX / MIB);
        if (request->broker->held_bytes + data.size > HELD_BYTES_MAX)
            return exceed(request, "held_bytes", "%llu MiB of requests are held already",
                          HELD_BYTES_MAX / MIB);
        request->broker->held_bytes += data.size;
        buffer_append(&request->body, data.data, data.size);
    }
    if (request->head.length != HTTP_NO_BODY)
        request->head.length = request->received;
    request->held = true;
    return true;
}

/* Refuses headers that would get round the rules, and removes those that the broker writes. */
static bool screen_headers(struct request *request)
{
    struct head *head = &request->head;
    const struct endpoint *dialled = &request->connection->endpoint;
    struct endpoint named = {.scheme = dialled->scheme};
    const char *host = head_find(head, "Host");
    if (host && !(authority_parse(host, strlen(host), &named) && endpoint_covers(dialled, &named)))
        return deny(request, "Host is not the host that was dialled");
    for (size_t i = 0; i < ARRAY_COUNT(overrides); i++)
        if (head_remove(head, overrides[i]))
            return deny(request, "the %s header could carry the request past a rule", overrides[i]);
    /* A server behind CGI takes Content_Type for the header that says how to read the body. */
    for (const struct field *field = head->fields; field < head->fields + head->count; field++)
        if (!strncasecmp(field->name, "Content", 7) && strpbrk(field->name, "!#$%&'*+.^_`|~"))
            return deny(request, "the %s header could be taken for another", field->name);
    const char *upgrade = head_find(head, "Upgrade");
    request->websocket = upgrade && strcasecmp(upgrade, "websocket") == 0 &&
                         strcmp(head->method, "GET") == 0 &&
                         (head->length == 0 || head->length == HTTP_NO_BODY);
    if (upgrade && !request->websocket)
        return deny(request,
                    "only a GET may upgrade, and only to WebSocket; HTTP/2 needs a `tcp` grant");
    head_remove_hop_fields(head);
    head_remove(head, "Host");
    head_remove(head, "Content-Length");
    const struct credential *credential = &request->route->grant->credential;
    if (credential->kind != CREDENTIAL_NONE) {
        head_remove(head, credential->header);
        /* An echo of the secret can be found only in what is not compressed. */
        head_remove(head, "Accept-Encoding");
        head_remove(head, "Sec-WebSocket-Extensions");
    }
    return true;
}

/* Whether the body can be read in one way only: with no coding, and at most one type. */
static bool is_plain(const struct head *head)
{
    return head_find(head, "Content-Type") != head_repeated && !head_find(head, "Content-Encoding");
}

static bool judge_graphql(struct request *request)
{
    const struct head *head = &request->head;
    if (!hold_body(request))
        return false;
    bool reads =
        is_plain(head) && graphql_request_reads(head->method, target_query(head->target),
                                                head_find(head, "Content-Type"), &request->body);
    request->decision.verdict = reads ? VERDICT_READ : VERDICT_WRITE;
    return true;
}

static bool has_ascii_charset(const char *type)
{
    for (const char *at = type; (at = strcasestr(at, "charset"));) {
        at += strlen("charset");
        at += strspn(at, "=\"");
        if (strncasecmp(at, "utf-8", 5) != 0 && strncasecmp(at, "iso-8859-", 9) != 0 &&
            strncasecmp(at, "us-ascii", 8) != 0)
            return false;
    }
    return true;
}

/* Web frameworks let a field of a form choose the method, and take an untyped body for a form. */
static bool judge_form(struct request *request)
{
    const struct head *head = &request->head;
    const struct grant *grant = request->route->grant;
    struct decision *decision = &request->decision;
    const char *type = head_find(head, "Content-Type");
    request->form = (strcmp(head->method, "POST") == 0 || decision->verdict == VERDICT_READ) &&
                    head->length != HTTP_NO_BODY &&
                    (!type || type == head_repeated || !*type || strcasestr(type, "multipart/") ||
                     strcasestr(type, "form"));
    if (!request->form || decision->verdict == VERDICT_GRAPHQL)
        return true;
    if (type && !(is_plain(head) && has_ascii_charset(type)))
        return deny(
            request,
            "a form must have one type, no compression, and UTF-8 or the like as its charset");
    if (decision->verdict != VERDICT_READ || !decide_form(grant, decision, head->method, NULL))
        return true;
    if (!hold_body(request))
        return false;
    const char *rule = decide_form(grant, decision, head->method, &request->body);
    if (rule)
        *decision = (struct decision){VERDICT_WRITE, .rule = rule};
    return true;
}

static bool judge(struct request *request)
{
    const struct grant *grant = request->route->grant;
    const struct head *head = &request->head;
    if (!screen_headers(request))
        return false;
    request->decision = decide_request(grant, head->method, head->target, request->websocket);
    if (request->decision.verdict == VERDICT_DENY)
        return deny(request, "%s", request->decision.reason);
    if (!judge_form(request) ||
        (request->decision.verdict == VERDICT_GRAPHQL && !judge_graphql(request)))
        return false;
    bool whole = request_writes(request) || grant->credential.kind == CREDENTIAL_SIGV4 ||
                 (head->length != HTTP_UNKNOWN_LENGTH && head->length <= (int64_t)SMALL_BODY_MAX);
    if (whole && !hold_body(request))
        return false;
    if (request_writes(request))
        return hold_for_approval(request);
    return request_admit(request, "request", request_record(request, "allowed"));
}

/* The spec lines that would allow this request, or NULL. */
static char *make_advice(const struct request *request)
{
    const char *method = request->head.method, *target = request->head.target;
    bool reads = !strcmp(method, "GET") || !strcmp(method, "HEAD") || !strcmp(method, "OPTIONS");
    const char *key = request->websocket ? "websocket" : reads ? "read" : "write";
    enum rule_kind kind = request->websocket ? RULE_WEBSOCKET : reads ? RULE_READ : RULE_WRITE;
    CLEANUP(buffer_free) struct buffer rule = {0};
    if (!request->websocket)
        buffer_printf(&rule, "%s ", method);
    /* A star that the task chose must not become a wildcard in the operator's spec. */
    percent_encode(&rule, target, strcspn(target, "?"), "/%@:+,=;!$&()");
    if (!request->decision.grantable || !rule_check(rule.data, kind, &(struct error){""}))
        return NULL;
    return xasprintf("  grants:\n    %s:\n      %s: [\"%s\"]%s", request->route->grant->name, key,
                     rule.data,
                     strcmp(method, "POST") == 0 ? "  # or `read`, if it changes nothing" : "");
}

/* Logs why the server's answer did not reach the client, and tells the client if it still can. */
static bool explain(struct request *request)
{
    if (json_text_is(request->verdict, "verdict", "plan"))
        return response_own(request, FAILURE_DENIED, "planned",
                            json_pack("{ss sI}", "error", "planned", "id",
                                      json_get_integer(request->verdict, "plan_id")));
    CLEANUP(free_text) char *advice = make_advice(request);
    bool denied = request_log_failure(request, advice);
    if (request->answered)
        return false;
    json_t *body = json_pack("{ss ss ss ss ss*}", "error", denied ? "denied" : "upstream", "method",
                             request->head.method, "url", request->url.data, "reason",
                             request->reason.text, "spec", advice);
    const char *outcome = denied ? "denied" : request->sent ? "unknown" : "not-sent";
    return response_own(request, denied ? FAILURE_DENIED : MAX(request->failure, FAILURE_UPSTREAM),
                        outcome, body);
}

bool request_serve(struct request *request)
{
    const struct connection *connection = request->connection;
    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_append(&text, request->client->payload.data, request->client->payload.size);
    if (text.size > HEAD_SIZE_MAX + 32 || !head_decode(&request->head, text.data, text.size))
        return false;
    request->body_ended = request->head.length == HTTP_NO_BODY;

    /* A target that rules would refuse may hold any bytes, and is cut short here. */
    const char *target = request->head.target;
    buffer_printf(&request->url, "http%s://%s%s",
                  connection->endpoint.scheme == SCHEME_HTTPS ? "s" : "", connection->authority,
                  target[0] == '/' ? "" : "/");
    for (size_t end = request->url.size + TARGET_SIZE_MAX; *target && request->url.size < end;
         target++)
        buffer_printf(&request->url, isgraph((unsigned char)*target) ? "%c" : "%%%02X",
                      (unsigned char)*target);
    return ((judge(request) && forward_request(request)) || explain(request)) &&
           request->status != 101;
}

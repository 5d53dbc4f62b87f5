#include "net/broker/request.h"

#include "base/alloc.h"

#define DESCRIBED_URL_MAX 300

void request_begin(struct request *request, struct connection *connection)
{
    *request = (struct request){
        .connection = connection,
        .id = ++connection->broker->last_request,
        .main = fiber_self(),
    };
    connection->request = request;
}

void request_end(struct request *request)
{
    request->connection->request = NULL;
    request->connection->broker->held_bytes -= request->body.size;

    buffer_free(&request->head_text);
    buffer_free(&request->target);
    buffer_free(&request->url);
    buffer_free(&request->body);
    field_search_free(&request->override_search);
    json_decref(request->approval.verdict);
}

bool request_writes(const struct request *request)
{
    return request->decision.verdict == VERDICT_WRITE;
}

bool request_is_active(const struct request *request)
{
    return request->stage >= STAGE_HELD && request->stage <= STAGE_TUNNEL;
}

bool request_is_committed(const struct request *request)
{
    return request_writes(request) && request->stage == STAGE_SENT;
}

void request_cancel(struct request *request)
{
    fiber_cancel(request->main);
    fiber_cancel(request->sender);
}

struct question request_question(const struct request *request)
{
    const struct head *head = &request->head;

    /* "OPTIONS *" asks about the server as a whole (RFC 9110 §9.3.7), and is judged as its root. */
    bool whole_server = strcmp(head->method, "OPTIONS") == 0 && strcmp(head->target, "*") == 0;

    return (struct question){
        .method = head->method,
        .target = whole_server ? "/" : head->target,
        .headers = head_headers(head),
        .websocket = request->kind == REQUEST_WEBSOCKET,
        .has_body = head->length != HTTP_NO_BODY,
        .body = request->body_state == BODY_HELD ? &request->body : NULL,
        .host = request->connection->endpoint.host,
    };
}

json_t *request_record(const struct request *request, const char *decision)
{
    json_t *record = json_object();
    if (request->kind == REQUEST_OPAQUE) {
        json_set_text(record, "endpoint", request->connection->authority);
    } else {
        json_set_text(record, "method", request->head.method);
        json_set_text(record, "url", request->url.data);
    }

    json_set_text(record, "decision", decision);
    if (request->decision.rule)
        json_set_text(record, "rule", request->decision.rule);
    if (request->approval.digest.text[0])
        json_set_text(record, "digest", request->approval.digest.text);
    return record;
}

void request_log(const struct request *request, enum log_wait wait, const char *event,
                 json_t *record)
{
    const struct connection *connection = request->connection;
    const char *grant = connection->route ? connection->route->grant->name : NULL;

    json_t *whole = json_pack("{sI ss* ss*}", "id", request->id, "grant", grant, "limit",
                              request->failure.limit);
    json_object_update_new(whole, record);
    log_event(&connection->broker->log, wait, event, whole);
}

char *request_describe(const struct request *request)
{
    if (request->kind == REQUEST_OPAQUE)
        return xstrdup(request->connection->authority);
    return xasprintf("%s %.*s", request->head.method, DESCRIBED_URL_MAX, request->url.data);
}

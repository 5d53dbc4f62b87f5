/* Applies the allowance to requests, and logs what it decides. */
#include "net/broker/broker.h"

bool request_fail(struct request *request, enum failure failure, const char *format, ...)
{
    if (request->failure)
        return false;
    request->failure = failure;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(request->reason.text, sizeof request->reason.text, format, arguments);
    va_end(arguments);
    return false;
}

static void cut(struct request *request, const char *limit, const char *reason)
{
    exceed(request, limit, "%s", reason);
    fiber_cancel(request->main);
    fiber_cancel(request->sender);
}

void broker_enforce(struct broker *broker, const struct request *spared)
{
    for (struct connection *at = LIST_FIRST(&broker->connections); at; at = LIST_NEXT(at, peers)) {
        if (!at->route || (spared && at->request == spared))
            continue;
        bool active = at->request && at->request->active;
        const char *refusal = allowance_check(&broker->allowance, at->route->grant,
                                              active && request_writes(at->request));
        if (refusal && active)
            cut(at->request, NULL, refusal);
        else if (refusal)
            upstream_close(&at->upstream, true);
    }
}

void route_expire(void *argument)
{
    const struct route *route = argument;
    struct broker *broker = route->broker;
    broker->allowance.expired |= grant_bit(&broker->table, route->grant);
    broker_enforce(broker, NULL);
    control_log(broker, LOG_AND_GO, "revoke",
                json_pack("{ss ss}", "grant", route->grant->name, "reason", "it expired"));
}

json_t *request_record(const struct request *request, const char *decision)
{
    const char *method = request->head.method;
    return json_pack("{ss* ss ss ss* ss*}", "method", method, method ? "url" : "endpoint",
                     method ? request->url.data : request->connection->authority, "decision",
                     decision, "rule", request->decision.rule, "digest",
                     request->digest.text[0] ? request->digest.text : NULL);
}

void request_log(struct request *request, enum log_wait wait, const char *event, json_t *record)
{
    json_t *whole =
        json_pack("{sI ss* ss*}", "id", request->id, "grant",
                  request->route ? request->route->grant->name : NULL, "limit", request->limit);
    json_object_update_new(whole, record);
    control_log(request->broker, wait, event, whole);
}

/* A narrowing that the decision brings takes effect at once. Its record follows the decision's. */
static void log_decision(struct request *request, enum log_wait wait, const char *event,
                         json_t *record)
{
    json_auto_t *bands = json_array();
    for (const struct narrowing *due; (due = allowance_narrow(&request->broker->allowance));) {
        json_t *reason = due->after_use ? json_sprintf("the task used %s", due->after_use->name)
                                        : json_sprintf("the task was denied %llu times",
                                                       (unsigned long long)due->after_denials);
        json_array_append_new(bands, json_pack("{ss so}", "name", due->to->name, "reason", reason));
        broker_enforce(request->broker, request);
    }
    request_log(request, wait, event, record);
    for (size_t i = 0; i < json_array_size(bands); i++)
        control_log(request->broker, wait, "band", json_incref(json_array_get(bands, i)));
}

bool request_may_begin(struct request *request)
{
    const struct allowance *allowance = &request->broker->allowance;
    const struct grant *grant = request->route->grant;
    const char *refusal = allowance_check_new(allowance, grant, request_writes(request));
    bool over_budget = refusal != allowance_check(allowance, grant, request_writes(request));
    return !refusal || exceed(request, over_budget ? "budget" : NULL, "%s", refusal);
}

bool request_admit(struct request *request, const char *event, json_t *record)
{
    bool write = request_writes(request);
    json_auto_t *owned = record;
    if (!request_may_begin(request))
        return false;
    allowance_count_request(&request->broker->allowance, request->route->grant);
    request->active = true;
    log_decision(request, write ? LOG_AND_SYNC : LOG_AND_WAIT, event, json_incref(owned));
    return !request->failure;
}

bool request_spend(struct request *request, size_t bytes)
{
    struct broker *broker = request->broker;
    const char *refusal = allowance_take_bytes(&broker->allowance, request->route->grant, bytes);
    if (!refusal)
        return true;
    for (struct connection *at = LIST_FIRST(&broker->connections); at; at = LIST_NEXT(at, peers))
        if (at->route == request->route && at->request && at->request->active)
            cut(at->request, "budget", refusal);
    return false;
}

bool request_log_failure(struct request *request, const char *advice)
{
    const char *method = request->head.method, *reason = request->reason.text;
    CLEANUP(free_text)
    char *subject = method ? xasprintf("%s %s", method, request->url.data)
                           : xstrdup(request->connection->authority);
    request->active = false;
    /* "Denied" promises that nothing changed. */
    if (request->failure != FAILURE_DENIED || request->committed || request->answered) {
        bool wanted = !request->connection->client_closed;
        json_t *notice = wanted ? json_sprintf("%.300s failed: %s", subject, reason) : NULL;
        request_log(request, LOG_AND_WAIT, "response",
                    json_pack("{ss so*}", "error", reason, "notice", notice));
        return false;
    }
    /* A request that was cut off was not the task's misstep. */
    request->broker->allowance.denials += !request->main->cancelled;
    json_t *record = request_record(request, "denied");
    json_set_text(record, "reason", reason);
    json_object_set_new(record, "notice",
                        json_sprintf("denied %.300s: %s%s%s", subject, reason,
                                     advice ? "\nto grant it, add to the spec:\n" : "",
                                     advice ?: ""));
    log_decision(request, LOG_AND_WAIT, method ? "request" : "connect", record);
    return true;
}

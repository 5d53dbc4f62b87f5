#include "net/broker/enforce.h"

#include "base/alloc.h"
#include "policy/advice.h"

static enum access access_of(const struct request *request)
{
    if (!request_writes(request))
        return ACCESS_READ;
    return request->decision.also_reads ? ACCESS_BOTH : ACCESS_WRITE;
}

static void refuse(struct request *request, enum refusal refusal)
{
    bool budget = refusal == REFUSAL_REQUEST_BUDGET || refusal == REFUSAL_BYTE_BUDGET;
    failure_set(&request->failure, FAILURE_DENIED, budget ? "budget" : NULL, "%s",
                refusal_text(refusal));
}

static void cut(struct request *request, enum refusal refusal)
{
    refuse(request, refusal);
    request_cancel(request);
}

static void enforce_on(struct connection *connection)
{
    const struct allowance *allowance = &connection->broker->allowance;
    const struct grant *grant = connection->route->grant;
    struct request *request = connection->request;

    if (request && request_is_active(request)) {
        enum refusal refusal = allowance_check(allowance, grant, access_of(request));
        if (refusal)
            cut(request, refusal);
    } else if (allowance_check(allowance, grant, ACCESS_READ)) {
        hang_up(&connection->server);
    }
}

void enforce_allowance(struct broker *broker, const struct request *spared)
{
    connections_for_each (connection, broker)
        if (connection->route && !(spared && spared->connection == connection))
            enforce_on(connection);
}

void enforce_expiry(void *argument)
{
    const struct route *route = argument;
    struct broker *broker = route->broker;

    broker->allowance.expired |= grant_bit(&broker->table, route->grant);
    enforce_allowance(broker, NULL);
    log_event(&broker->log, LOG_AND_GO, "revoke",
              json_pack("{ss ss}", "grant", route->grant->name, "reason", "it expired"));
}

static json_t *narrowing_record(const struct narrowing *narrowing)
{
    json_t *reason;
    if (narrowing->after_use)
        reason = json_sprintf("the task used %s", narrowing->after_use->name);
    else
        reason = json_sprintf("the task was denied %llu times",
                              (unsigned long long)narrowing->after_denials);
    return json_pack("{ss so}", "name", narrowing->to->name, "reason", reason);
}

/* A narrowing that the decision brings takes effect at once. Its record follows the decision's. */
static void log_decision(struct request *request, enum log_wait wait, const char *event,
                         json_t *record)
{
    struct broker *broker = request->connection->broker;
    json_auto_t *band_records = json_array();

    const struct narrowing *due;
    while ((due = allowance_narrow(&broker->allowance))) {
        json_array_append_new(band_records, narrowing_record(due));
        enforce_allowance(broker, request);
    }

    request_log(request, wait, event, record);
    for (size_t i = 0; i < json_array_size(band_records); i++)
        log_event(&broker->log, wait, "band", json_incref(json_array_get(band_records, i)));
}

bool enforce_may_begin(struct request *request)
{
    const struct connection *connection = request->connection;
    enum refusal refusal = allowance_check_new(&connection->broker->allowance,
                                               connection->route->grant, access_of(request));
    if (refusal)
        refuse(request, refusal);
    return !refusal;
}

bool enforce_admit(struct request *request, const char *event, json_t *record)
{
    const struct connection *connection = request->connection;
    if (!enforce_may_begin(request)) {
        json_decref(record);
        return false;
    }

    allowance_count_request(&connection->broker->allowance, connection->route->grant);
    request->stage = STAGE_ADMITTED;

    /* Nothing leaves before its record is in the log. The request may be cut while that waits. */
    log_decision(request, request_writes(request) ? LOG_AND_SYNC : LOG_AND_WAIT, event, record);
    return request->failure.kind == FAILURE_NONE;
}

bool enforce_spend(struct request *request, size_t bytes)
{
    struct broker *broker = request->connection->broker;
    const struct route *route = request->connection->route;

    enum refusal refusal = allowance_take_bytes(&broker->allowance, route->grant, bytes);
    if (!refusal)
        return true;

    connections_for_each (connection, broker)
        if (connection->route == route && connection->request &&
            request_is_active(connection->request))
            cut(connection->request, refusal);
    return false;
}

static void log_breakdown(const struct request *request)
{
    const char *reason = request->failure.reason.text;
    json_t *record = json_object();
    json_set_text(record, "error", reason);

    /* The operator need not hear of a request that the task itself gave up. */
    if (request->connection->presence != CLIENT_GONE) {
        CLEANUP(free_text) char *subject = request_describe(request);
        json_object_set_new(record, "notice", json_sprintf("%s failed: %s", subject, reason));
    }
    request_log(request, LOG_AND_WAIT, "response", record);
}

static void log_denial(struct request *request, const char *advice)
{
    /* A request that was cut off was not the task's misstep. */
    if (!request->main->cancelled)
        request->connection->broker->allowance.denials++;

    const char *reason = request->failure.reason.text;
    CLEANUP(free_text) char *subject = request_describe(request);
    CLEANUP(buffer_free) struct buffer notice = {0};
    buffer_printf(&notice, "denied %s: %s", subject, reason);
    if (advice)
        buffer_printf(&notice, ADVICE_HEADING "%s", advice);

    json_t *record = request_record(request, "denied");
    json_set_text(record, "reason", reason);
    json_object_set_new(record, "notice", json_string(notice.data));
    log_decision(request, LOG_AND_WAIT, request->kind == REQUEST_OPAQUE ? "connect" : "request",
                 record);
}

bool enforce_log_failure(struct request *request, const char *advice)
{
    bool answered = request->kind != REQUEST_OPAQUE && request->stage >= STAGE_ANSWERED;
    bool denied =
        request->failure.kind == FAILURE_DENIED && !request_is_committed(request) && !answered;
    request->stage = STAGE_OVER;

    if (denied)
        log_denial(request, advice);
    else
        log_breakdown(request);
    return denied;
}

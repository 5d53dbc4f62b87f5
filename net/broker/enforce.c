/* Applies the allowance to connections, and logs what it decides. */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "net/broker/broker.h"

bool connection_fail(struct connection *connection, enum failure failure, const char *format, ...)
{
    if (connection->failure)
        return false;
    connection->failure = failure;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(connection->reason.text, sizeof connection->reason.text, format, arguments);
    va_end(arguments);
    return false;
}

static void cut(struct connection *connection, const char *reason)
{
    deny(connection, "%s", reason);
    fiber_cancel(connection->main);
    fiber_cancel(connection->sender);
}

void broker_enforce(struct broker *broker, const struct connection *spared)
{
    for (size_t i = 0; i < EXCHANGE_CONNECTIONS_MAX; i++) {
        struct connection *connection = broker->connections[i];
        if (!connection || !connection->route || connection == spared)
            continue;
        const char *refusal = allowance_check(&broker->allowance, connection->route->grant,
                                              connection->phase == PHASE_WRITING);
        if (refusal && connection->phase >= PHASE_READING)
            cut(connection, refusal);
        else if (refusal)
            upstream_close(connection, true);
    }
}

void route_expire(struct fiber *self, void *argument)
{
    const struct route *route = argument;
    struct broker *broker = route->broker;
    uint64_t elapsed_ms = (loop_now() - broker->started) / NS_PER_MS;
    self->deadline =
        loop_now() +
        (route->grant->expires_ms - MIN(elapsed_ms, route->grant->expires_ms)) * NS_PER_MS;
    while (fiber_wait(self, -1, 0))
        continue;
    broker->allowance.expired |= grant_bit(&broker->table, route->grant);
    broker_enforce(broker, NULL);
    control_log(broker, self, LOG_AND_GO, "revoke",
                json_pack("{ss ss}", "grant", route->grant->name, "reason", "it expired"));
}

/* Takes effect at once. Returns the records of it, which follow that of the cause. */
static json_t *narrow(struct connection *cause)
{
    json_t *records = json_array();
    for (const struct narrowing *due; (due = allowance_narrow(&cause->broker->allowance));) {
        json_t *reason = due->after_use ? json_sprintf("the task used %s", due->after_use->name)
                                        : json_sprintf("the task was denied %llu times",
                                                       (unsigned long long)due->after_denials);
        json_array_append_new(records,
                              json_pack("{ss so}", "name", due->to->name, "reason", reason));
    }
    if (json_array_size(records))
        broker_enforce(cause->broker, cause);
    return records;
}

void connection_log(struct connection *connection, enum log_wait wait, const char *event,
                    json_t *record)
{
    json_t *whole = json_pack("{sI ss*}", "id", connection->id, "grant",
                              connection->route ? connection->route->grant->name : NULL);
    json_object_update_new(whole, record);
    control_log(connection->broker, connection->main, wait, event, whole);
}

static void log_decision(struct connection *connection, enum log_wait wait, const char *event,
                         json_t *record)
{
    json_t *narrowings = narrow(connection);
    connection_log(connection, wait, event, record);
    for (size_t i = 0; i < json_array_size(narrowings); i++)
        control_log(connection->broker, connection->main, wait, "band",
                    json_incref(json_array_get(narrowings, i)));
    json_decref(narrowings);
}

bool connection_admit(struct connection *connection, bool write, const char *event, json_t *record)
{
    const char *refusal =
        allowance_take_request(&connection->broker->allowance, connection->route->grant, write);
    if (refusal) {
        json_decref(record);
        return deny(connection, "%s", refusal);
    }
    connection->phase = write ? PHASE_WRITING : PHASE_READING;
    log_decision(connection, write ? LOG_AND_SYNC : LOG_AND_WAIT, event, record);
    return !connection->failure;
}

bool connection_spend(struct connection *connection, size_t bytes)
{
    struct broker *broker = connection->broker;
    const char *refusal = allowance_take_bytes(&broker->allowance, connection->route->grant, bytes);
    for (size_t i = 0; refusal && i < EXCHANGE_CONNECTIONS_MAX; i++) {
        struct connection *other = broker->connections[i];
        if (other && other->route == connection->route && other->phase >= PHASE_READING)
            cut(other, refusal);
    }
    return !refusal;
}

void connection_log_denial(struct connection *connection, const char *event, json_t *record,
                           const char *subject, const char *advice)
{
    /* A request that was cut off was not the task's misstep. */
    connection->broker->allowance.denials += !connection->main->cancelled;
    const char *reason = connection->reason.text;
    json_t *notice =
        json_sprintf("denied %.300s: %s%s%s", subject, reason,
                     advice ? "\nto grant it, add to the spec:\n" : "", advice ? advice : "");
    json_object_update_new(
        record, json_pack("{ss ss so}", "decision", "denied", "reason", reason, "notice", notice));
    log_decision(connection, LOG_AND_WAIT, event, record);
}

void connection_log_failure(struct connection *connection, const char *subject)
{
    const char *reason = connection->reason.text;
    json_t *notice =
        connection->client_closed ? NULL : json_sprintf("%.300s failed: %s", subject, reason);
    connection_log(connection, LOG_AND_WAIT, "response",
                   json_pack("{ss so*}", "error", reason, "notice", notice));
}

/*
 * A sandbox's metrics. A sample is taken only when one is asked for, so an idle sandbox is never
 * woken. Its CPU time is the host's count. Its memory and disk are the guest's word.
 */
#include <stdlib.h>
#include <string.h>

#include "clients/serve/api/descriptions.h"
#include "clients/serve/api/handlers.h"

#define SAMPLES_MAX 100
#define ANSWER_MAX  (64 * KIB)

static bool fetch(struct exchange *exchange, enum shell_type type, const char *path,
                  struct buffer *out)
{
    struct failure *failure = &exchange->failure;
    struct shell_request request = {type, .path = path};
    CLEANUP(call_close)
    struct call *call = call_open(exchange->vm, &request, exchange->client, failure);
    if (!call)
        return false;

    while (out->size <= ANSWER_MAX) {
        struct call_event event = call_await(call);
        buffer_append(out, event.bytes, event.type == SHELL_DATA ? event.size : 0);
        if (event.type == SHELL_END)
            return call_ended_well(&event, failure);
    }
    return refuse(failure, FAILURE_INTERNAL, "the sandbox's %s is too long", path);
}

static uint64_t bytes_of(const char *meminfo, const char *label)
{
    const char *line = strstr(meminfo, label);
    return line ? MIN(strtoull(line + strlen(label), NULL, 10), 1ULL << 40) * KIB : 0;
}

static bool add_guests_figures(struct exchange *exchange, json_t *sample)
{
    CLEANUP(buffer_free) struct buffer memory = {0};
    CLEANUP(buffer_free) struct buffer disk = {0};
    if (!fetch(exchange, SHELL_READ, "/proc/meminfo", &memory))
        return false;
    if (!fetch(exchange, SHELL_SPACE, "/", &disk))
        return false;

    uint64_t total = bytes_of(memory.data, "MemTotal:");
    json_set_integer(sample, "memTotal", total);
    json_set_integer(sample, "memUsed", total - MIN(total, bytes_of(memory.data, "MemAvailable:")));
    json_set_integer(sample, "memCache", bytes_of(memory.data, "\nCached:"));

    struct shell_space space = {0};
    memcpy(&space, disk.data, MIN(sizeof space, disk.size));
    json_set_integer(sample, "diskTotal", space.total);
    json_set_integer(sample, "diskUsed", space.total - MIN(space.total, space.available));
    return true;
}

/* The share of a core is over the time since the last sample, or since the start. */
static void keep_sample(struct sandbox *sandbox, json_t *sample, json_int_t cpu_ms)
{
    HOLD(&sandbox->fleet->lock);
    json_t *samples = sandbox->metrics;
    const json_t *last = json_array_get(samples, json_array_size(samples) - 1);
    int64_t now = fleet_now();
    int64_t since = last ? json_get_integer(last, "timestampMs") : sandbox->record.started_ms;
    double used = (double)MAX(cpu_ms - json_get_integer(last, "cpuMs"), 0);

    json_auto_t *information = sandbox_information(sandbox);
    double cores = (double)json_get_integer(information, "cpuCount");
    double share = used / (double)MAX(now - since, 1) / cores;
    json_object_set(sample, "cpuCount", json_object_get(information, "cpuCount"));
    json_object_set_new(sample, "cpuUsedPct", json_real(100 * MIN(share, 1.0)));
    json_object_set_new(sample, "cpuMs", json_integer(cpu_ms));
    json_object_set_new(sample, "timestamp", json_time_ms(now));
    json_object_set_new(sample, "timestampMs", json_integer(now));

    json_array_append(samples, sample);
    if (json_array_size(samples) > SAMPLES_MAX)
        json_array_remove(samples, 0);
}

static bool take_sample(struct exchange *exchange)
{
    json_auto_t *sample = json_object();
    if (!add_guests_figures(exchange, sample))
        return false;

    json_t *request = json_pack("{ss}", "op", "status");
    json_auto_t *status = vm_request(exchange->vm, request, &exchange->failure);
    if (!status)
        return false;

    keep_sample(exchange->sandbox, sample, json_get_integer(status, "time_ms"));
    return true;
}

static bool answer_metrics(struct exchange *exchange)
{
    exchange->vm = sandbox_vm(exchange->sandbox);
    if (exchange->vm && !take_sample(exchange))
        return false;

    /* The client rounds its bounds to the nearest second. */
    const char *start = exchange_parameter(exchange, "start");
    const char *end = exchange_parameter(exchange, "end");
    json_t *chosen = json_array(), *sample;
    size_t i;
    HOLD(&exchange->server->fleet->lock);
    json_array_foreach (exchange->sandbox->metrics, i, sample) {
        json_int_t second = (json_get_integer(sample, "timestampMs") + 500) / 1000;
        bool is_early = start && second < strtoll(start, NULL, 10);
        bool is_late = end && second > strtoll(end, NULL, 10);
        if (!is_early && !is_late)
            json_array_append(chosen, sample);
    }

    reply_json(exchange, MHD_HTTP_OK, chosen);
    return true;
}

const struct handler measure_sandbox = {find_named_sandbox, .answer = answer_metrics};

#include "launcher/task/result.h"

#include "base/json.h"
#include "vmm/backend.h"

#define RESULT_VERSION 1

/* The monitor counts these, and may say anything. Every JSON reader must still hold the number. */
static void set_count(json_t *used, const char *name, uint64_t count)
{
    json_set_integer(used, name, MIN(count, QUANTITY_MAX));
}

static json_t *describe_use(const struct result_sources *sources)
{
    json_t *used = json_object();
    json_set_integer(used, "time_ms", limits_time_used(sources->clock) / NS_PER_MS);
    json_set_integer(used, "cpu_ms", sources->clock->cpu_used / NS_PER_MS);
    json_set_integer(used, "memory", (uint64_t)sources->monitor->usage.ru_maxrss * KIB);

    const struct outcome *outcome = &sources->monitor->answer.outcome;
    set_count(used, "output", outcome->output_bytes);
    set_count(used, "disk_read", outcome->disk_read_bytes);
    set_count(used, "disk_written", outcome->disk_written_bytes);
    set_count(used, "net_sent", outcome->net_sent_bytes);
    set_count(used, "net_received", outcome->net_received_bytes);
    set_count(used, "vm_exits", outcome->exits);

    json_object_set(used, "network", json_object_get(sources->network_state, "grants"));
    return used;
}

json_t *result_summary(const struct result_sources *sources)
{
    json_t *summary = ending_describe(sources->ending);
    if (sources->log->held_back_by)
        json_object_set(summary, "held_back_by", sources->log->held_back_by);
    json_object_set_new(summary, "used", describe_use(sources));
    if (sources->checkpoint)
        json_set_text(summary, "checkpoint", sources->checkpoint);
    if (sources->files->count > 0)
        json_object_set(summary, "files", sources->files->report);
    return summary;
}

json_t *result_whole(const struct result_sources *sources)
{
    const struct loaded_task *loaded = sources->loaded;
    const char *backend = backend_name();
    json_t *result = json_pack("{si sn ss sb}", "version", RESULT_VERSION, "image", "backend",
                               backend, "hardware", backend_is_hardware(backend));
    if (loaded->table.json)
        json_set_text(result, "image", digest_format(&loaded->image.digest).text);
    json_object_update_new(result, result_summary(sources));

    const struct task_log *log = sources->log;
    if (log_is_open(log)) {
        json_set_text(result, "task", log->id);
        json_set_text(result, "log", log->audit.path);
        json_set_text(result, "log_head", digest_format(&log->audit.head).text);
    }
    return result;
}

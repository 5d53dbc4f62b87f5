#include "launcher/task/timings.h"

#include "base/json.h"
#include "base/loop.h"
#include "launcher/log/notices.h"

#define NS_PER_US 1000
#define US_PER_MS 1000

void timings_begin(struct timings *timings, bool wanted)
{
    if (!wanted)
        return;
    timings->phases = json_object();
    timings->begun = loop_now();
    timings->last_mark = timings->begun;
}

void timings_mark(struct timings *timings, const char *phase)
{
    if (!timings->phases)
        return;
    uint64_t now = loop_now();
    json_set_integer(timings->phases, phase, (now - timings->last_mark) / NS_PER_US);
    timings->last_mark = now;
}

/* The guest may have taken the monitor over, so a mark that is out of order is left out. */
static json_t *list_monitors_phases(const struct timings *timings, const uint64_t *marks)
{
    static const char *const names[MONITOR_MARKS] = {"exec", "vm",    "wait", "jail",
                                                     "load", "guest", "rest"};
    json_t *phases = json_object();

    /* An early monitor may have been running before the launcher's clock started. */
    uint64_t since = MIN(timings->begun, marks[MARK_MAIN] ?: timings->begun);
    for (size_t i = 0; i < MONITOR_MARKS; i++) {
        if (marks[i] < since || marks[i] > timings->last_mark)
            continue;
        json_set_integer(phases, names[i], (marks[i] - since) / NS_PER_US);
        since = marks[i];
    }
    return phases;
}

static void say_phases(const char *process, json_t *phases)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    const char *name;
    json_t *value;
    json_object_foreach (phases, name, value)
        buffer_printf(&line, " %s %.3f", name, json_number_value(value) / US_PER_MS);

    if (line.size == 0)
        buffer_append_text(&line, " no phase ended");
    notice_say("%s, in ms:%s", process, line.data);
}

json_t *timings_report(const struct timings *timings, const uint64_t marks[MONITOR_MARKS])
{
    if (!timings->phases)
        return NULL;

    json_t *monitors = list_monitors_phases(timings, marks);
    say_phases("launcher", timings->phases);
    say_phases("monitor", monitors);
    return json_pack("{sO so}", "launcher", timings->phases, "monitor", monitors);
}

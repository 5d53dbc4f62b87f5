#include "clients/mcp/report.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"

#define WRITES_SHOWN_MAX 100
#define URL_SHOWN_MAX    300

void report_grants(struct buffer *said, struct sandbox *sandbox)
{
    static const char *const shown[] = {"time_ms", "band", "denials", "grants"};
    json_auto_t *description = profile_describe(sandbox->profile);
    json_auto_t *status = NULL;
    if (sandbox->ready)
        status = sandbox_ask(sandbox, json_pack("{ss}", "op", "status"));

    if (status) {
        json_t *now = json_object();
        for (size_t i = 0; i < ARRAY_COUNT(shown); i++)
            json_object_set(now, shown[i], json_object_get(status, shown[i]));
        json_object_set_new(description, "now", now);
    }
    json_append_line(said, description);
}

/* The guest chose it, so it is kept short, and to one line. */
static void append_field(struct buffer *said, const json_t *write, const char *name)
{
    const char *text = json_get_text(write, name) ?: "";
    buffer_append_text(said, " ");
    text_escape(said, text, strnlen(text, URL_SHOWN_MAX));
}

void report_committed(struct buffer *said, const json_t *writes)
{
    size_t count = json_array_size(writes);
    if (count > 0)
        buffer_append_text(said, "\nThese writes were sent since then, and cannot be undone:");

    for (size_t i = 0; i < MIN(count, WRITES_SHOWN_MAX); i++) {
        const json_t *write = json_array_get(writes, i);
        buffer_append_text(said, "\n-");
        append_field(said, write, "method");
        append_field(said, write, "url");

        json_int_t status = json_get_integer(write, "status");
        if (status)
            buffer_printf(said, " (status %lld)", status);
        else
            buffer_append_text(said, " (no answer was seen)");
    }

    if (count > WRITES_SHOWN_MAX)
        buffer_printf(said, "\n- and %zu more", count - WRITES_SHOWN_MAX);
}

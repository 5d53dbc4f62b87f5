#include "launcher/log/story.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "policy/review/describe.h"

#define DETAIL 16 /* the indent that clears the time */

/*
 * "{name}" is a member. The text in [brackets] is left out unless the record has its members. An
 * event with no sentence shows its name and its members.
 */
static const char *const sentences[][2] = {
    {"start", "started task {task} on {backend}, from the image {image}"},
    {"request", "[#{id} ]{decision}: {method} {url}[ by the rule {rule}][ ({grant})][: {reason}]"},
    {"connect", "[#{id} ]{decision}: connect to {endpoint}[ ({grant})][: {reason}]"},
    {"approval", "[#{id} ]{decision}[ by {by}][: {method} {url}][: {reason}]"},
    {"dry_run", "[#{id} ]dry run[ {decision}][: {method} {url}][: {reason}]"},
    {"response", "[#{id} ][answered with {status}][failed: {error}]"},
    {"revoke", "revoked {grant}[: {reason}]"},
    {"band", "now in the band {name}[: {reason}]"},
    {"limit", "held back by the {limit} limit"},
    {"end", "ended with status {exit}, by {ended_by}[ ({limit})][: {message}]"},
};

static void append_members(struct buffer *out, json_t *object);

static void append_value(struct buffer *out, json_t *value)
{
    if (json_is_string(value)) {
        const char *text = json_string_value(value);
        for (size_t i = 0; i < json_string_length(value); i++)
            buffer_append(out, text[i] ? text + i : "\\x00", text[i] ? 1 : 4);
    } else if (json_is_object(value)) {
        buffer_append_text(out, "{");
        append_members(out, value);
        buffer_append_text(out, "}");
    } else {
        char *text = json_dumps(value, JSON_ENCODE_ANY);
        buffer_append_text(out, text ?: "?");
        free(text);
    }
}

static void append_members(struct buffer *out, json_t *object)
{
    const char *name, *separator = "";
    json_t *value;
    json_object_foreach (object, name, value) {
        buffer_printf(out, "%s%s ", separator, name);
        append_value(out, value);
        separator = ", ";
    }
}

/* Fills in the pattern up to the next bracket, and moves the members that it uses to `used`. */
static bool fill(struct buffer *out, const char *pattern, const json_t *record, json_t *used)
{
    bool complete = true;
    while (*pattern && !strchr("[]", *pattern)) {
        if (*pattern != '{') {
            buffer_append(out, pattern++, 1);
            continue;
        }
        size_t length = strcspn(++pattern, "}");
        json_t *value = json_object_getn(record, pattern, length);
        complete = complete && value;
        json_object_setn(used, pattern, length, value);
        append_value(out, value);
        pattern += length + 1;
    }
    return complete;
}

static void append_sentence(struct buffer *out, const char *pattern, json_t *rest)
{
    for (; *pattern; pattern += strcspn(pattern, "[]")) {
        bool optional = *pattern == '[';
        pattern += optional || *pattern == ']';
        size_t before = out->size;
        json_t *used = json_object(), *value;
        if (!fill(out, pattern, rest, used) && optional) {
            out->size = before;
            json_object_clear(used);
        }
        const char *name;
        json_object_foreach (used, name, value)
            json_object_del(rest, name);
        json_decref(used);
    }
    buffer_append_text(out, "");
}

static void tell_detail(struct buffer *out, const char *name, json_t *value)
{
    struct buffer text = {0};
    if (json_is_object(value))
        append_members(&text, value);
    else
        append_value(&text, value);
    if (text.size)
        describe_line(out, DETAIL, "%s: %s", name, text.data);
    buffer_free(&text);
}

static void tell_table(struct buffer *out, json_t *json)
{
    struct table table;
    struct error error;
    const json_t *culprit;
    if (!table_from_json(json, &table, &culprit, &error)) {
        tell_detail(out, "table", json);
        return;
    }
    struct buffer grants = {0};
    for (size_t i = 0; i < table.grant_count; i++)
        describe_grant(&grants, &table, &table.grants[i]);
    describe_line(out, DETAIL, "program: %s", table.program);
    describe_line(out, DETAIL, "grants:%s", grants.size ? "" : " none");
    for (char *rest = grants.data, *line; (line = strsep(&rest, "\n")) && *line;)
        buffer_printf(out, "%*s%s\n", DETAIL, "", line);
    buffer_free(&grants);
    table_free(&table);
}

void story_tell(struct buffer *out, const json_t *record)
{
    static const char *const framing[] = {"version", "seq", "time", "event", "prev", "hash"};
    const char *event = json_get_text(record, "event"), *time = json_get_text(record, "time") ?: "";
    const char *time_of_day = strchr(time, 'T') ? strchr(time, 'T') + 1 : time;
    if (strcmp(event, "start") == 0)
        describe_line(out, 0, "%.10s, times in UTC", time);

    json_t *rest = json_copy((json_t *)record), *value;
    for (size_t i = 0; i < ARRAY_COUNT(framing); i++)
        json_object_del(rest, framing[i]);
    struct buffer sentence = {0};
    for (size_t i = 0; i < ARRAY_COUNT(sentences); i++)
        if (strcmp(event, sentences[i][0]) == 0)
            append_sentence(&sentence, sentences[i][1], rest);
    describe_line(out, 0, "%-12.12s  %s", time_of_day, sentence.data ?: event);
    buffer_free(&sentence);

    const char *name;
    json_object_foreach (rest, name, value) {
        if (strcmp(name, "table") == 0)
            tell_table(out, value);
        else
            tell_detail(out, name, value);
    }
    json_decref(rest);
}

/*
 * Nothing in a record is hidden from the reader: what its sentence does not use is listed under it.
 * Text is gathered raw, and escaped in one place, by describe_line.
 */
#include "launcher/log/story.h"

#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "policy/review/describe.h"

#define DETAIL 16 /* the indent that clears the time */

/*
 * "{name}" is a member. The text in [brackets] is left out unless the record has its members. An
 * event with no sentence shows its name and its members.
 */
static const struct {
    const char *event, *pattern;
} sentences[] = {
    {"start", "started task {task} on {backend}, from the image {image}"},
    {"request", "[#{id} ]{decision}: {method} {url}[ by the rule {rule}][ ({grant})][: {reason}]"},
    {"connect", "[#{id} ]{decision}: connect to {endpoint}[ ({grant})][: {reason}]"},
    {"listen", "{grant} listens on {address}"},
    {"accept", "[#{id} ]{decision}: connection[ from {peer}][ ({grant})][: {reason}]"},
    {"approval", "[#{id} ]{decision}[ by {by}][: {method} {url}][: {reason}]"},
    {"dry_run", "[#{id} ]dry run[ {decision}][: {method} {url}][: {reason}]"},
    {"response", "[#{id} ][answered with {status}][failed: {error}]"},
    {"redaction", "[#{id} ]masked the secret in the answer[: {bytes} bytes]"},
    {"revoke", "revoked {grant}[: {reason}]"},
    {"band", "now in the band {name}[: {reason}]"},
    {"drop", "dropped write {write} of the plan"},
    {"limit", "held back by the {limit} limit"},
    {"end", "ended with status {exit}, by {ended_by}[ ({limit})][: {message}]"},
};

static void append_members(struct buffer *out, json_t *object);

/* describe_line takes C strings, which a NUL would end. */
static void append_string(struct buffer *out, const json_t *string)
{
    const char *text = json_string_value(string);

    for (size_t i = 0; i < json_string_length(string); i++) {
        if (text[i])
            buffer_append(out, &text[i], 1);
        else
            buffer_append_text(out, "\\x00");
    }
}

static void append_value(struct buffer *out, json_t *value)
{
    if (json_is_string(value)) {
        append_string(out, value);
    } else if (json_is_object(value)) {
        buffer_append_text(out, "{");
        append_members(out, value);
        buffer_append_text(out, "}");
    } else {
        CLEANUP(free_text) char *text = json_dumps(value, JSON_ENCODE_ANY);
        buffer_append_text(out, text ?: "?");
    }
}

static void append_members(struct buffer *out, json_t *object)
{
    const char *separator = "";
    const char *name;
    json_t *value;

    json_object_foreach (object, name, value) {
        buffer_printf(out, "%s%s ", separator, name);
        append_value(out, value);
        separator = ", ";
    }
}

/* Finds a part's next "{name}", from *at on. Sets *at to the name, and returns its length or 0. */
static size_t find_member(const char **at)
{
    *at += strcspn(*at, "{");
    if (!**at)
        return 0;

    (*at)++;
    return strcspn(*at, "}");
}

static bool has_members(const char *part, const json_t *rest)
{
    for (size_t length = find_member(&part); length; length = find_member(&part)) {
        if (!json_object_getn(rest, part, length))
            return false;
    }
    return true;
}

/* Fills in a part of a pattern, which has no bracket, and takes what it uses out of `rest`. */
static void append_part(struct buffer *out, const char *part, json_t *rest)
{
    for (;;) {
        buffer_append(out, part, strcspn(part, "{"));

        size_t length = find_member(&part);
        if (!length)
            return;
        append_value(out, json_object_getn(rest, part, length));
        json_object_deln(rest, part, length);
        part += length + strlen("}");
    }
}

static void append_sentence(struct buffer *out, const char *pattern, json_t *rest)
{
    while (*pattern) {
        bool is_optional = *pattern == '[';
        if (*pattern == '[' || *pattern == ']')
            pattern++;

        size_t length = strcspn(pattern, "[]");
        CLEANUP(free_text) char *part = xstrndup(pattern, length);
        if (!is_optional || has_members(part, rest))
            append_part(out, part, rest);
        pattern += length;
    }
}

static void tell_detail(struct buffer *out, const char *name, json_t *value)
{
    CLEANUP(buffer_free) struct buffer text = {0};

    if (json_is_object(value))
        append_members(&text, value);
    else
        append_value(&text, value);

    if (text.size)
        describe_line(out, DETAIL, "%s: %s", name, text.data);
}

/* The lines are escaped already. */
static void append_indented(struct buffer *out, const char *lines)
{
    while (*lines) {
        size_t length = strcspn(lines, "\n");

        buffer_printf(out, "%*s%.*s\n", DETAIL, "", (int)length, lines);
        lines += length + strspn(lines + length, "\n");
    }
}

static void tell_table(struct buffer *out, json_t *json)
{
    struct table table;
    struct error unused;
    const json_t *culprit;

    /* It may be of a later cordon, with keys that this one does not know. */
    if (!table_from_json(json, &table, &culprit, &unused)) {
        tell_detail(out, "table", json);
        return;
    }

    CLEANUP(buffer_free) struct buffer grants = {0};
    for (size_t i = 0; i < table.grant_count; i++)
        describe_grant(&grants, &table, &table.grants[i]);

    describe_line(out, DETAIL, "program: %s", table.program);
    describe_line(out, DETAIL, "grants:%s", grants.size ? "" : " none");
    append_indented(out, grants.data ?: "");
    table_free(&table);
}

static void tell_sentence(struct buffer *out, const json_t *record, json_t *rest)
{
    const char *event = json_get_text(record, "event");
    const char *time = json_get_text(record, "time") ?: "";
    const char *separator = strchr(time, 'T');
    const char *time_of_day = separator ? separator + 1 : time;

    if (strcmp(event, "start") == 0)
        describe_line(out, 0, "%.10s, times in UTC", time);

    CLEANUP(buffer_free) struct buffer sentence = {0};
    for (size_t i = 0; i < ARRAY_COUNT(sentences); i++) {
        if (strcmp(event, sentences[i].event) == 0)
            append_sentence(&sentence, sentences[i].pattern, rest);
    }
    describe_line(out, 0, "%-12.12s  %s", time_of_day, sentence.data ?: event);
}

void story_tell(struct buffer *out, const json_t *record)
{
    static const char *const framing[] = {"version", "seq", "time", "event", "prev", "hash"};

    json_auto_t *rest = json_copy((json_t *)record);
    for (size_t i = 0; i < ARRAY_COUNT(framing); i++)
        json_object_del(rest, framing[i]);

    tell_sentence(out, record, rest);

    const char *name;
    json_t *value;
    json_object_foreach (rest, name, value) {
        if (strcmp(name, "table") == 0)
            tell_table(out, value);
        else
            tell_detail(out, name, value);
    }
}

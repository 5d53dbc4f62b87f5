#include "image/advice/proposal.h"

#include <ctype.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "image/advice/editing.h"
#include "policy/advice.h"
#include "policy/quantity.h"
#include "policy/rule.h"

#define HEADING                                                                                    \
    "# A proposal, made from what the task tried to do. The task may be hostile, so review each\n" \
    "# line that is marked, as with `cordon diff OLD_SPEC THIS_FILE`.\n"

static void add_files(struct buffer *out, struct node *spec, const struct hints *hints)
{
    for (size_t i = 0; i < hints->files.count; i++) {
        node_add_text(node_list(spec, "files"), hints->files.items[i]);

        const char *real = hints->real_files.items[i];
        if (path_is_within(real, "/etc"))
            buffer_printf(out, "# It builds only with --source %s\n", real);
    }
}

static void set_double(struct node *mapping, const char *key, const struct measure *measure,
                       uint64_t value)
{
    node_set_word(mapping, key, quantity_format(measure, MIN(2 * value, QUANTITY_MAX)).text);
}

/* If an option had lowered the limit, the spec is not what stood in the way. */
static void raise_limit(struct node *spec, const struct limits *limits, const json_t *facts)
{
    const struct {
        const char *name;
        const struct measure *measure;
        uint64_t value;
    } raisable[] = {
        {"memory", &in_bytes, limits->memory},
        {"time", &in_ms, limits->time_ms},
        {"output", &in_bytes, limits->output},
        {"cpu_time", &in_ms, limits->cpu_time_ms},
    };

    for (size_t i = 0; i < ARRAY_COUNT(raisable); i++) {
        const char *name = raisable[i].name;
        uint64_t in_force = (uint64_t)json_get_integer(json_object_get(facts, "limits"), name);
        if (json_text_is(facts, "limit", name) && in_force == raisable[i].value)
            set_double(node_mapping(spec, "limits"), name, raisable[i].measure, in_force);
    }
}

/* The broker's advice is the lines of a spec, with one grant in them. It may be forged. */

static bool has_endpoint(const struct node *grants, const struct node *wanted)
{
    for (size_t i = 1; i < grants->count; i += 2) {
        const struct node *endpoint = node_get(&grants->children[i], wanted->children[0].text);
        if (endpoint && endpoint->kind == NODE_SCALAR &&
            strcmp(endpoint->text, wanted->children[1].text) == 0)
            return true;
    }
    return false;
}

/* A name from the endpoint's host and port, that no other grant has. */
static char *name_grant(const struct node *grants, const char *endpoint)
{
    const char *scheme_end = strstr(endpoint, "://");
    CLEANUP(free_text) char *stem = xstrndup(scheme_end ? scheme_end + 3 : endpoint, 48);
    for (char *at = stem; *at; at++)
        if (!isalnum((unsigned char)*at))
            *at = '-';

    char *name = xstrdup(stem);
    for (unsigned number = 2; node_get(grants, name); number++) {
        free_text(&name);
        name = xasprintf("%s-%u", stem, number);
    }
    return name;
}

/* The connection was refused before any request was made, so no rule is known yet. */
static void add_endpoint(struct buffer *out, struct node *grants, const struct node *wanted)
{
    if (wanted->children[1].kind != NODE_SCALAR || has_endpoint(grants, wanted))
        return;

    const char *kind = wanted->children[0].text, *endpoint = wanted->children[1].text;
    struct endpoint parsed;
    struct error unused;
    if (!endpoint_parse(endpoint, strcmp(kind, "tcp") == 0, &parsed, &unused))
        return;

    CLEANUP(free_text) char *name = name_grant(grants, endpoint);
    struct node *grant = node_mapping(grants, name);
    node_set_text(grant, kind, endpoint);
    if (strcmp(kind, "url") == 0) {
        node_list(grant, "read");
        buffer_printf(out, "# %s has no rule yet. Run this with --suggest to learn them.\n", name);
    }
}

static void add_rules(struct node *grant, const struct node *wanted)
{
    static const char *const keys[] = {
        [RULE_READ] = "read",
        [RULE_WRITE] = "write",
        [RULE_WEBSOCKET] = "websocket",
    };
    for (enum rule_kind kind = 0; kind < ARRAY_COUNT(keys); kind++) {
        const struct node *rules = node_get(wanted, keys[kind]);
        for (size_t i = 0; rules && rules->kind == NODE_LIST && i < rules->count; i++) {
            const struct node *rule = &rules->children[i];
            struct error unused;
            if (rule->kind == NODE_SCALAR && rule_check(rule->text, kind, &unused))
                node_add_text(node_list(grant, keys[kind]), rule->text);
        }
    }
}

static void follow_advice(struct buffer *out, struct node *spec, const struct table *table,
                          const struct node *advice)
{
    const struct node *grants = advice->kind == NODE_MAPPING ? node_get(advice, "grants") : NULL;
    if (!grants || grants->kind != NODE_MAPPING || grants->count != 2)
        return;
    const char *name = grants->children[0].text;
    const struct node *wanted = &grants->children[1];
    if (wanted->kind != NODE_MAPPING || wanted->count == 0)
        return;

    const char *first_key = wanted->children[0].text;
    if (strcmp(first_key, "url") == 0 || strcmp(first_key, "tcp") == 0)
        add_endpoint(out, node_mapping(spec, "grants"), wanted);
    else if (table_grant(table, name))
        add_rules(node_mapping(node_mapping(spec, "grants"), name), wanted);
}

static void grant_denied(struct buffer *out, struct node *spec, const struct table *table,
                         const json_t *notices)
{
    for (size_t i = 0; i < json_array_size(notices); i++) {
        const char *notice = json_string_value(json_array_get(notices, i)) ?: "";
        const char *lines = strstr(notice, ADVICE_HEADING);
        if (!lines)
            continue;
        lines += strlen(ADVICE_HEADING);

        struct node advice;
        struct place where;
        struct error error;
        if (!document_parse(lines, strlen(lines), &advice, &where, &error))
            continue;
        follow_advice(out, spec, table, &advice);
        node_free(&advice);
    }
}

void proposal_make(struct buffer *out, struct node *spec, const struct table *table,
                   const struct hints *hints, const json_t *facts)
{
    buffer_append_text(out, HEADING);
    add_files(out, spec, hints);
    if (hints->wants_spawn && !table->spawn)
        node_set_word(spec, "spawn", "true");
    raise_limit(spec, &table->limits, facts);
    grant_denied(out, spec, table, json_object_get(facts, "denials"));
    node_write(out, spec);
}

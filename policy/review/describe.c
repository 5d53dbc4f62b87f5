/*
 * An operator says yes to a task on the strength of these words, and its table may be a stranger's.
 * So every line goes through describe_line, and no text in the table can forge or hide another.
 */
#include "policy/review/describe.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/quantity.h"

#define HEADING 2 /* indents */
#define DETAIL  6

void describe_line(struct buffer *out, int indent, const char *format, ...)
{
    CLEANUP(buffer_free) struct buffer line = {0};
    va_list arguments;

    va_start(arguments, format);
    buffer_vprintf(&line, format, arguments);
    va_end(arguments);

    buffer_printf(out, "%*s", indent, "");
    text_escape(out, line.data, line.size);
    buffer_append_text(out, "\n");
}

char *describe_credential(const struct grant *grant)
{
    const struct credential *credential = &grant->credential;

    switch (credential->kind) {
    case CREDENTIAL_HEADER:
        return xasprintf("the secret %s goes to %s, as \"%s: %s\"", grant->name, grant->endpoint,
                         credential->header, credential->format);
    case CREDENTIAL_BASIC:
        return xasprintf("the secret %s goes to %s, as the password of the user \"%s\"",
                         grant->name, grant->endpoint, credential->user);
    case CREDENTIAL_SIGV4:
        return xasprintf("the secret %s signs requests to %s, for the AWS service %s in %s",
                         grant->name, grant->endpoint, credential->service, credential->region);
    case CREDENTIAL_IDENTITY:
        return xasprintf("a token signed with your key, for the audience \"%s\" and valid for %s, "
                         "goes to %s as \"%s: %s\"",
                         credential->audience,
                         quantity_format(&in_ms, credential->lifetime_ms).text, grant->endpoint,
                         credential->header, credential->format);
    default:
        return NULL;
    }
}

#define warn(list, ...) json_array_append_new(list, json_sprintf(__VA_ARGS__))

static bool is_for_every_path(const char *rule)
{
    const char *path = strchrnul(rule, '/');

    return strstr(path, "**") && strspn(path, "/*") == strlen(path);
}

static void warn_of_rules(json_t *list, const struct grant *grant)
{
    for (size_t i = 0; i < grant->read.count; i++) {
        const char *rule = grant->read.items[i].text;

        if (strncmp(rule, "POST", strlen("POST")) == 0)
            warn(list, "%s is a POST that counts as a read, so it is sent without approval", rule);
        if (is_for_every_path(rule))
            warn(list, "%s is a wildcard for every path", rule);
    }

    for (size_t i = 0; i < grant->write.count; i++) {
        const char *rule = grant->write.items[i].text;

        if (is_for_every_path(rule))
            warn(list, "%s is a wildcard for every path", rule);
    }

    if (grant->websocket.count)
        warn(list, "a WebSocket is opaque: no rule or approval applies to its messages");
}

static bool is_one_public_address(const struct address_range *range)
{
    return range->single && address_allowed(&range->base, NULL);
}

static void warn_of_credential(json_t *list, const struct grant *grant)
{
    if (grant->server.scheme == SCHEME_HTTP)
        warn(list, "the credential travels without encryption");
    if (grant->address && grant->ca)
        warn(list, "the spec picks both the address and the CA, so the credential may go to a "
                   "server that is not the one named");
}

json_t *grant_warnings(const struct grant *grant)
{
    json_t *list = json_array();
    if (!grant_is_network(grant))
        return list;

    if (grant->kind == GRANT_LISTEN) {
        warn(list,
             "whoever can connect gets whatever the task answers: no rule or approval applies");
        return list;
    }

    if (strchr(grant->endpoint, '*'))
        warn(list, "%s is a wildcard: every host under that name is granted", grant->endpoint);
    if (grant->kind == GRANT_TCP)
        warn(list, "opaque TCP: no rule or approval applies to what is sent");
    if (grant->range && !is_one_public_address(grant->range))
        warn(list, "the address %s may lead to this host or its private network", grant->address);

    warn_of_rules(list, grant);
    if (grant->credential.kind != CREDENTIAL_NONE)
        warn_of_credential(list, grant);
    return list;
}

static void describe_heading(struct buffer *out, const struct grant *grant)
{
    const char *name = grant->name;
    struct quantity_text size = quantity_format(&in_bytes, grant->size);

    switch (grant->kind) {
    case GRANT_INPUT:
        describe_line(out, HEADING, "%s: input. It reads a copy of what you bind, at %s", name,
                      grant->path);
        break;
    case GRANT_OUTPUT:
        describe_line(out, HEADING,
                      "%s: output. Up to %s from %s comes back to the folder you bind", name,
                      size.text, grant->path);
        break;
    case GRANT_VOLUME:
        describe_line(out, HEADING,
                      "%s: volume. It reads and keeps up to %s at %s, from run to run", name,
                      size.text, grant->path);
        break;
    case GRANT_DISK:
        describe_line(out, HEADING, "%s: disk. It %s the file or device you bind, as %s", name,
                      grant->writable ? "reads and writes" : "reads", grant->path);
        break;
    case GRANT_TCP:
        describe_line(out, HEADING, "%s: network. It opens TCP connections to %s", name,
                      grant->endpoint);
        break;
    case GRANT_URL:
        describe_line(out, HEADING, "%s: network. It sends requests to %s", name, grant->endpoint);
        break;
    case GRANT_LISTEN:
        describe_line(out, HEADING,
                      "%s: network. It accepts connections on its port %u, from the address you "
                      "bind, and opens none",
                      name, grant->port);
        break;
    }
}

static void describe_rules(struct buffer *out, const struct grant *grant)
{
    size_t size_before = out->size;

    for (size_t i = 0; i < grant->read.count; i++)
        describe_line(out, DETAIL, "reads freely: %s", grant->read.items[i].text);

    for (size_t i = 0; i < grant->write.count; i++) {
        const struct grant_rule *rule = &grant->write.items[i];

        if (rule->dry_run)
            describe_line(out, DETAIL, "writes, each with approval: %s, with the dry run %s",
                          rule->text, rule->dry_run);
        else
            describe_line(out, DETAIL, "writes, each with approval: %s", rule->text);
    }

    if (grant->graphql)
        describe_line(out, DETAIL, "GraphQL at %s: queries freely, the rest with approval",
                      grant->graphql);
    for (size_t i = 0; i < grant->websocket.count; i++)
        describe_line(out, DETAIL, "opens WebSockets: %s", grant->websocket.items[i]);

    if (out->size == size_before)
        describe_line(out, DETAIL, "has no rules, so every request is denied");
}

static void describe_server(struct buffer *out, const struct grant *grant)
{
    if (grant->address)
        describe_line(out, DETAIL, "only at the address %s", grant->address);
    if (grant->ca)
        describe_line(out, DETAIL, "trusts the spec's own CA, in place of the system's");

    CLEANUP(free_text) char *credential = describe_credential(grant);
    if (credential)
        describe_line(out, DETAIL, "%s; the task never sees it", credential);
}

static void describe_bounds(struct buffer *out, const struct table *table,
                            const struct grant *grant)
{
    if (grant->expires_ms)
        describe_line(out, DETAIL, "expires after %s",
                      quantity_format(&in_ms, grant->expires_ms).text);
    if (grant->most_requests)
        describe_line(out, DETAIL, "at most %" PRIu64 " %s", grant->most_requests,
                      grant->kind == GRANT_URL ? "requests" : "connections");
    if (grant->most_bytes)
        describe_line(out, DETAIL, "at most %s in all",
                      quantity_format(&in_bytes, grant->most_bytes).text);

    const struct band *start = table->start_band;
    if (start && !((start->read | start->write) & grant_bit(table, grant)))
        describe_line(out, DETAIL, "closed in the first band, %s", start->name);
}

void describe_grant(struct buffer *out, const struct table *table, const struct grant *grant)
{
    describe_heading(out, grant);
    if (!grant_is_network(grant))
        return;

    if (grant->kind == GRANT_URL)
        describe_rules(out, grant);
    describe_server(out, grant);
    describe_bounds(out, table, grant);

    json_auto_t *warnings = grant_warnings(grant);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        describe_line(out, DETAIL, "BROAD: %s", json_string_value(json_array_get(warnings, i)));
}

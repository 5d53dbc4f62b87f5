#include "policy/review/describe.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/address.h"
#include "policy/quantity.h"

#define DETAIL 6

void describe_line(struct buffer *out, int indent, const char *format, ...)
{
    struct buffer line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&line, format, arguments);
    va_end(arguments);
    buffer_printf(out, "%*s", indent, "");
    text_escape(out, line.data, line.size);
    buffer_append_text(out, "\n");
    buffer_free(&line);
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

static void warn_of_rules(json_t *list, const struct grant_rules *rules, bool reads)
{
    for (size_t i = 0; i < rules->count; i++) {
        const char *rule = rules->items[i].text, *path = strchrnul(rule, '/');
        if (reads && strncmp(rule, "POST", strlen("POST")) == 0)
            warn(list, "%s is a POST that counts as a read, so it is sent without approval", rule);
        if (strstr(path, "**") && !path[strspn(path, "/*")])
            warn(list, "%s is a wildcard for every path", rule);
    }
}

json_t *grant_warnings(const struct grant *grant)
{
    json_t *list = json_array();
    struct address_range range;
    struct error ignored;
    if (!grant_is_network(grant))
        return list;
    if (strchr(grant->endpoint, '*'))
        warn(list, "%s is a wildcard: every host under that name is granted", grant->endpoint);
    if (grant->kind == GRANT_TCP)
        warn(list, "opaque TCP: no rule or approval applies to what is sent");
    if (grant->address && address_range_parse(grant->address, &range, &ignored) &&
        (!range.single || !address_allowed(&range.base, NULL)))
        warn(list, "the address %s may lead to this host or its private network", grant->address);
    warn_of_rules(list, &grant->read, true);
    warn_of_rules(list, &grant->write, false);
    if (grant->websocket.count)
        warn(list, "a WebSocket is opaque: no rule or approval applies to its messages");
    if (grant->credential.kind != CREDENTIAL_NONE && strncasecmp(grant->endpoint, "http:", 5) == 0)
        warn(list, "the credential travels without encryption");
    if (grant->credential.kind != CREDENTIAL_NONE && grant->address && grant->ca)
        warn(list, "the spec picks both the address and the CA, so the credential may go to a "
                   "server that is not the one named");
    return list;
}

static void describe_file_grant(struct buffer *out, const struct grant *grant)
{
    const char *name = grant->name, *path = grant->path;
    struct quantity_text size = quantity_format(&in_bytes, grant->size);
    if (grant->kind == GRANT_INPUT)
        describe_line(out, 2, "%s: input. It reads a copy of what you bind, at %s", name, path);
    else if (grant->kind == GRANT_OUTPUT)
        describe_line(out, 2, "%s: output. Up to %s from %s comes back to the folder you bind",
                      name, size.text, path);
    else if (grant->kind == GRANT_VOLUME)
        describe_line(out, 2, "%s: volume. It reads and keeps up to %s at %s, from run to run",
                      name, size.text, path);
    else
        describe_line(out, 2, "%s: disk. It %s the file or device you bind, as %s", name,
                      grant->writable ? "reads and writes" : "reads", path);
}

static void describe_rules(struct buffer *out, const struct grant *grant)
{
    for (size_t i = 0; i < grant->read.count; i++)
        describe_line(out, DETAIL, "reads freely: %s", grant->read.items[i].text);
    for (size_t i = 0; i < grant->write.count; i++) {
        const struct grant_rule *rule = &grant->write.items[i];
        describe_line(out, DETAIL, "writes, each with approval: %s%s%s", rule->text,
                      rule->dry_run ? ", with the dry run " : "", rule->dry_run ?: "");
    }
    if (grant->graphql)
        describe_line(out, DETAIL, "GraphQL at %s: queries freely, the rest with approval",
                      grant->graphql);
    for (size_t i = 0; i < grant->websocket.count; i++)
        describe_line(out, DETAIL, "opens WebSockets: %s", grant->websocket.items[i]);
    if (!grant->read.count && !grant->write.count && !grant->graphql && !grant->websocket.count)
        describe_line(out, DETAIL, "has no rules, so every request is denied");
}

static void describe_network_grant(struct buffer *out, const struct grant *grant)
{
    bool tcp = grant->kind == GRANT_TCP;
    describe_line(out, 2, "%s: network. It %s %s", grant->name,
                  tcp ? "opens TCP connections to" : "sends requests to", grant->endpoint);
    if (!tcp)
        describe_rules(out, grant);
    if (grant->address)
        describe_line(out, DETAIL, "only at the address %s", grant->address);
    if (grant->ca)
        describe_line(out, DETAIL, "trusts the spec's own CA, in place of the system's");
    char *credential = describe_credential(grant);
    if (credential)
        describe_line(out, DETAIL, "%s; the task never sees it", credential);
    free(credential);
    if (grant->expires_ms)
        describe_line(out, DETAIL, "expires after %s",
                      quantity_format(&in_ms, grant->expires_ms).text);
    if (grant->most_requests)
        describe_line(out, DETAIL, "at most %" PRIu64 " %s", grant->most_requests,
                      tcp ? "connections" : "requests");
    if (grant->most_bytes)
        describe_line(out, DETAIL, "at most %s in all",
                      quantity_format(&in_bytes, grant->most_bytes).text);
}

void describe_grant(struct buffer *out, const struct table *table, const struct grant *grant)
{
    (grant_is_network(grant) ? describe_network_grant : describe_file_grant)(out, grant);
    const struct band *start = table->start_band;
    if (start && grant_is_network(grant) &&
        !((start->read | start->write) & grant_bit(table, grant)))
        describe_line(out, DETAIL, "closed in the first band, %s", start->name);
    json_t *warnings = grant_warnings(grant);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        describe_line(out, DETAIL, "BROAD: %s", json_string_value(json_array_get(warnings, i)));
    json_decref(warnings);
}

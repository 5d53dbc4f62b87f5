/* Decodes one grant of the capability table. */
#include <string.h>

#include "base/io.h"
#include "policy/address.h"
#include "policy/decode.h"
#include "policy/host.h"
#include "policy/rule.h"

#define RULES_MAX 1024
#define CA_MAX    (1 * MIB)
#define FIELD_MAX 1024 /* a header's format, a user name or an audience */
#define WORD_MAX  128

static const char *const kind_names[] = {
    [GRANT_INPUT] = "input", [GRANT_OUTPUT] = "output", [GRANT_VOLUME] = "volume",
    [GRANT_DISK] = "disk",   [GRANT_TCP] = "tcp",       [GRANT_URL] = "url",
};

const char *grant_kind_name(enum grant_kind kind)
{
    return kind_names[kind];
}

static bool place_file_grant(const struct table *table, const struct grant *grant,
                             struct error *error)
{
    if (strcmp(grant->path, "/") == 0)
        return fail(error, "it cannot replace the root: give it a path such as /data");
    size_t count = 1;
    for (const struct grant *other = table->grants; other < grant; other++) {
        if (grant_is_network(other))
            continue;
        if (++count > TABLE_FILE_GRANTS_MAX)
            return fail(error, "a task may have at most %d file grants", TABLE_FILE_GRANTS_MAX);
        if (path_is_within(grant->path, other->path) || path_is_within(other->path, grant->path))
            return fail(error, "%.200s overlaps %.200s of grant %s: put them side by side",
                        grant->path, other->path, other->name);
    }
    return true;
}

static bool decode_file_grant(struct decoder *decoder, json_t *json, struct grant *grant)
{
    grant->writable = grant->kind == GRANT_OUTPUT || grant->kind == GRANT_VOLUME;
    const struct field fields[] = {
        {kind_names[grant->kind], .text = &grant->path, .check = check_path},
        {"size", grant->writable ? REQUIRED : FORBIDDEN, .number = &grant->size, 1, 1024 * GIB,
         &in_bytes},
        {"write", grant->kind == GRANT_DISK ? REQUIRED : FORBIDDEN, .flag = &grant->writable},
        {0},
    };
    return decode_record(decoder, json, fields);
}

static bool place_endpoint(const struct table *table, const struct grant *grant,
                           struct error *error)
{
    struct endpoint own, others;
    if (!endpoint_parse(grant->endpoint, grant->kind == GRANT_TCP, &own, error))
        return false;
    if (grant->ca && own.scheme != SCHEME_HTTPS)
        return fail(error, "`ca` means nothing without https");
    for (const struct grant *other = table->grants; other < grant; other++)
        if (grant_is_network(other) &&
            endpoint_parse(other->endpoint, other->kind == GRANT_TCP, &others, error) &&
            (endpoint_covers(&own, &others) || endpoint_covers(&others, &own)))
            return fail(error, "grant %s names this host and port too: merge the two", other->name);
    return true;
}

static bool decode_budget(struct decoder *decoder, json_t *json, struct grant *grant)
{
    const struct field fields[] = {
        {"requests", OPTIONAL, .number = &grant->most_requests, 1, QUANTITY_MAX, &in_count},
        {"bytes", OPTIONAL, .number = &grant->most_bytes, 1, QUANTITY_MAX, &in_bytes},
        {0},
    };
    return decode_record(decoder, json, fields) &&
           (json_object_size(json) || fail(decoder->error, "a budget needs `requests` or `bytes`"));
}

static bool decode_rules(struct decoder *decoder, json_t *list, bool write,
                         struct grant_rules *rules)
{
    rules->items = decoder_allocate(decoder, json_array_size(list), sizeof *rules->items);
    for (; rules->count < json_array_size(list); rules->count++) {
        struct grant_rule *rule = &rules->items[rules->count];
        const struct field fields[] = {
            {"rule", .text = &rule->text},
            {"dry_run", write ? OPTIONAL : FORBIDDEN, .text = &rule->dry_run},
            {0},
        };
        if (!decode_record(decoder, json_array_get(list, rules->count), fields) ||
            !rule_check(rule->text, write ? RULE_WRITE : RULE_READ, decoder->error) ||
            (rule->dry_run && !rule_check_dry_run(rule->dry_run, decoder->error)))
            return false;
    }
    return true;
}

static bool is_printable(const char *text)
{
    size_t length = 0;
    while (text[length] >= ' ' && text[length] <= '~')
        length++;
    return length <= FIELD_MAX && !text[length];
}

static bool check_credential(const struct credential *credential, struct error *error)
{
    /* These frame, route or transform a request, so they are the broker's to write. */
    static const char *const reserved[] = {
        "Host",    "Content-Length", "Transfer-Encoding", "Connection",      "Upgrade", "TE",
        "Trailer", "Expect",         "Keep-Alive",        "Accept-Encoding", "Range",
    };
    const char *header = credential->header, *audience = credential->audience;
    if (credential->user)
        return (is_printable(credential->user) && !strchr(credential->user, ':')) ||
               fail(error, "`basic` is the user's name: printable ASCII, with no colon");
    if (credential->service)
        return (is_word(credential->service, "-", WORD_MAX) &&
                is_word(credential->region, "-", WORD_MAX)) ||
               fail(error, "write it as {sigv4: s3, region: us-east-1}");
    if (audience && (!*audience || !is_printable(audience)))
        return fail(error, "an audience is 1 to %d printable ASCII characters", FIELD_MAX);
    if (!is_word(header, "!#$%&'*+-.^_`|~", WORD_MAX)) /* RFC 9110 §5.6.2 */
        return fail(error, "\"%.80s\" is not a header's name, such as X-Api-Key", header);
    for (size_t i = 0; i < ARRAY_COUNT(reserved); i++)
        if (strcasecmp(header, reserved[i]) == 0)
            return fail(error, "the %s header cannot carry a credential", reserved[i]);
    const char *slot = strstr(credential->format, "{}");
    return (is_printable(credential->format) && slot && !strstr(slot + 1, "{}")) ||
           fail(error, "a format is printable ASCII with {} exactly once, such as \"Bearer {}\"");
}

static bool decode_credential(struct decoder *decoder, json_t *secret, json_t *identity,
                              struct credential *out)
{
    const struct field forms[][5] = {
        [CREDENTIAL_HEADER] = {{"header", .text = &out->header}, {"format", .text = &out->format}},
        [CREDENTIAL_BASIC] = {{"basic", .text = &out->user}},
        [CREDENTIAL_SIGV4] = {{"sigv4", .text = &out->service}, {"region", .text = &out->region}},
        [CREDENTIAL_IDENTITY] = {{"audience", .text = &out->audience},
                                 {"lifetime", REQUIRED, .number = &out->lifetime_ms, 1000, DAY_MS,
                                  &in_ms},
                                 {"header", .text = &out->header},
                                 {"format", .text = &out->format}},
    };
    if (secret && identity)
        return reject(decoder, identity, "a grant has a `secret` or an `identity`, not both");
    out->header = "Authorization";
    out->kind = identity                           ? CREDENTIAL_IDENTITY
                : json_object_get(secret, "basic") ? CREDENTIAL_BASIC
                : json_object_get(secret, "sigv4") ? CREDENTIAL_SIGV4
                                                   : CREDENTIAL_HEADER;
    return decode_record(decoder, secret ?: identity, forms[out->kind]) &&
           check_credential(out, decoder->error);
}

static bool check_address(const char *text, struct error *error)
{
    return address_range_parse(text, &(struct address_range){0}, error);
}

static bool check_ca(const char *text, struct error *error)
{
    return (strlen(text) <= CA_MAX && strstr(text, TABLE_CA_BEGIN) == text) ||
           fail(error, "`ca` must be at most 1MiB of PEM certificates");
}

static bool check_websocket(const char *text, struct error *error)
{
    return rule_check(text, RULE_WEBSOCKET, error);
}

static bool check_graphql(const char *text, struct error *error)
{
    return rule_check(text, RULE_GRAPHQL, error);
}

static bool decode_network_grant(struct decoder *decoder, json_t *json, struct grant *grant)
{
    enum presence url_needs = grant->kind == GRANT_URL ? REQUIRED : FORBIDDEN;
    enum presence url_takes = grant->kind == GRANT_URL ? OPTIONAL : FORBIDDEN;
    json_t *budget = NULL, *read = NULL, *write = NULL, *secret = NULL, *identity = NULL;
    const struct field fields[] = {
        {kind_names[grant->kind], .text = &grant->endpoint},
        {"address", OPTIONAL, .text = &grant->address, .check = check_address},
        {"timeout", OPTIONAL, .number = &grant->timeout_ms, 1, YEAR_MS, &in_ms},
        {"expires", OPTIONAL, .number = &grant->expires_ms, 1, YEAR_MS, &in_ms},
        {"budget", OPTIONAL, .object = &budget},
        {"ca", url_takes, .text = &grant->ca, .check = check_ca},
        {"read", url_needs, .list = &read, .most = RULES_MAX},
        {"write", url_needs, .list = &write, .most = RULES_MAX},
        {"websocket", url_needs, .texts = &grant->websocket, .check = check_websocket,
         .most = RULES_MAX},
        {"graphql", url_takes, .text = &grant->graphql, .check = check_graphql},
        {"secret", url_takes, .object = &secret},
        {"identity", url_takes, .object = &identity},
        {0},
    };
    return decode_record(decoder, json, fields) &&
           (!budget || decode_budget(decoder, budget, grant)) &&
           decode_rules(decoder, read, false, &grant->read) &&
           decode_rules(decoder, write, true, &grant->write) &&
           (!(secret || identity) ||
            decode_credential(decoder, secret, identity, &grant->credential));
}

bool decode_grant(struct decoder *decoder, json_t *json, struct grant *grant)
{
    while (!json_object_get(json, kind_names[grant->kind]))
        if (++grant->kind == ARRAY_COUNT(kind_names))
            return reject(decoder, json, "it is of no known kind");
    bool network = grant_is_network(grant);
    if (!(network ? decode_network_grant : decode_file_grant)(decoder, json, grant))
        return false;
    decoder->culprit = json_object_get(json, kind_names[grant->kind]);
    return (network ? place_endpoint : place_file_grant)(decoder->table, grant, decoder->error);
}

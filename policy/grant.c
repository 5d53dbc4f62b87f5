/* Decodes one grant of the capability table. */
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "policy/address.h"
#include "policy/decode.h"
#include "policy/host.h"
#include "policy/quantity.h"
#include "policy/rule.h"

#define RULES_MAX 1024
#define CA_MAX    (1 * MIB)
#define FIELD_MAX 1024 /* a header's format, a user name or an audience */
#define WORD_MAX  128

static const struct range durations = {1, 365 * DAY_MS, RANGE_DURATION};

static const char *const kind_names[] = {
    [GRANT_INPUT] = "input", [GRANT_OUTPUT] = "output", [GRANT_VOLUME] = "volume",
    [GRANT_DISK] = "disk",   [GRANT_TCP] = "tcp",       [GRANT_URL] = "url",
};

const char *grant_kind_name(enum grant_kind kind)
{
    return kind_names[kind];
}

/* Passes on the verdict of a parser that has set the error itself. */
static bool blame(struct decoder *decoder, const json_t *value, bool valid)
{
    decoder->culprit = value;
    return valid;
}

static bool place_file_grant(struct decoder *decoder, const json_t *path, struct grant *grant)
{
    if (!decode_path(decoder, path, &grant->path))
        return false;
    if (strcmp(grant->path, "/") == 0)
        return reject(decoder, path, "it cannot replace the root: give it a path such as /data");
    size_t count = 1;
    for (const struct grant *other = decoder->table->grants; other < grant; other++) {
        if (grant_is_network(other))
            continue;
        if (++count > TABLE_FILE_GRANTS_MAX)
            return reject(decoder, path, "a task may have at most %d file grants",
                          TABLE_FILE_GRANTS_MAX);
        if (path_is_within(grant->path, other->path) || path_is_within(other->path, grant->path))
            return reject(decoder, path,
                          "%.200s overlaps %.200s of grant %s: put them side by side", grant->path,
                          other->path, other->name);
    }
    return true;
}

static bool decode_file_grant(struct decoder *decoder, json_t *json, struct grant *grant)
{
    static const struct range quota = {1, 1024 * GIB, RANGE_SIZE};
    const char *key = kind_names[grant->kind];
    json_t *path, *size = NULL;
    int writable = grant->kind != GRANT_INPUT;
    bool valid;
    if (grant->kind == GRANT_INPUT)
        valid = decode_fields(decoder, json, "{so}", key, &path);
    else if (grant->kind == GRANT_DISK)
        valid = decode_fields(decoder, json, "{so sb}", key, &path, "write", &writable);
    else
        valid = decode_fields(decoder, json, "{so so}", key, &path, "size", &size);
    grant->writable = writable;
    return valid && decode_number(decoder, size, &quota, &grant->size) &&
           place_file_grant(decoder, path, grant);
}

static bool decode_endpoint(struct decoder *decoder, const json_t *value, struct grant *grant)
{
    struct endpoint own, others;
    if (!decode_text(decoder, value, &grant->endpoint) ||
        !blame(decoder, value,
               endpoint_parse(grant->endpoint, grant->kind == GRANT_TCP, &own, decoder->error)))
        return false;
    if (grant->ca && own.scheme != SCHEME_HTTPS)
        return reject(decoder, value, "`ca` means nothing without https");
    for (const struct grant *other = decoder->table->grants; other < grant; other++)
        if (grant_is_network(other) &&
            endpoint_parse(other->endpoint, other->kind == GRANT_TCP, &others, decoder->error) &&
            endpoints_overlap(&own, &others))
            return reject(decoder, value, "grant %s names this host and port too: merge the two",
                          other->name);
    return true;
}

static bool decode_bounds(struct decoder *decoder, json_t *expires, json_t *budget,
                          struct grant *grant)
{
    static const struct range count = {1, QUANTITY_MAX, RANGE_COUNT};
    static const struct range size = {1, QUANTITY_MAX, RANGE_SIZE};
    json_t *requests = NULL, *bytes = NULL;
    if (budget &&
        !decode_fields(decoder, budget, "{s?o s?o}", "requests", &requests, "bytes", &bytes))
        return false;
    if (budget && !requests && !bytes)
        return reject(decoder, budget, "a budget needs `requests` or `bytes`");
    return decode_number(decoder, expires, &durations, &grant->expires_ms) &&
           decode_number(decoder, requests, &count, &grant->most_requests) &&
           decode_number(decoder, bytes, &size, &grant->most_bytes);
}

static bool check_rule(struct decoder *decoder, const json_t *value, const char *text,
                       enum rule_kind kind)
{
    return blame(decoder, value, rule_check(text, kind, decoder->error));
}

static bool check_rule_count(struct decoder *decoder, const json_t *list)
{
    return (json_is_array(list) && json_array_size(list) <= RULES_MAX) ||
           reject(decoder, list, "a list may have at most %d rules", RULES_MAX);
}

static bool decode_rules(struct decoder *decoder, json_t *list, enum rule_kind kind,
                         struct grant_rules *rules)
{
    if (!check_rule_count(decoder, list))
        return false;
    rules->count = json_array_size(list);
    rules->items = xcalloc(rules->count, sizeof *rules->items);
    for (size_t i = 0; i < rules->count; i++) {
        struct grant_rule *rule = &rules->items[i];
        json_t *json = json_array_get(list, i);
        if (!decode_fields(decoder, json, kind == RULE_WRITE ? "{ss s?s}" : "{ss}", "rule",
                           &rule->text, "dry_run", &rule->dry_run) ||
            !check_rule(decoder, json, rule->text, kind) ||
            (rule->dry_run && !rule_check_dry_run(rule->dry_run, decoder->error)))
            return false;
    }
    return true;
}

static bool decode_websockets(struct decoder *decoder, json_t *list, struct strings *paths)
{
    bool valid = check_rule_count(decoder, list) && decode_texts(decoder, list, paths);
    for (size_t i = 0; valid && i < paths->count; i++)
        valid = check_rule(decoder, json_array_get(list, i), paths->items[i], RULE_WEBSOCKET);
    return valid;
}

static bool is_printable(const char *text)
{
    size_t length = 0;
    while (text[length] >= ' ' && text[length] <= '~')
        length++;
    return length && length <= FIELD_MAX && !text[length];
}

static bool check_header(const struct credential *credential, struct error *error)
{
    /* These frame, route or transform a request, so they are the broker's to write. */
    static const char *const reserved[] = {
        "Host",    "Content-Length", "Transfer-Encoding", "Connection",      "Upgrade", "TE",
        "Trailer", "Expect",         "Keep-Alive",        "Accept-Encoding", "Range",
    };
    if (!is_word(credential->header, "!#$%&'*+-.^_`|~", WORD_MAX)) /* RFC 9110 §5.6.2 */
        return fail(error, "\"%.80s\" is not a header's name, such as X-Api-Key",
                    credential->header);
    for (size_t i = 0; i < ARRAY_COUNT(reserved); i++)
        if (strcasecmp(credential->header, reserved[i]) == 0)
            return fail(error, "the %s header cannot carry a credential", reserved[i]);
    const char *slot = strstr(credential->format, "{}");
    return (is_printable(credential->format) && slot && !strstr(slot + 1, "{}")) ||
           fail(error, "a format is printable ASCII with {} exactly once, such as \"Bearer {}\"");
}

static bool decode_secret(struct decoder *decoder, json_t *json, struct credential *secret)
{
    secret->header = "Authorization";
    if (json_object_get(json, "basic")) {
        secret->kind = CREDENTIAL_BASIC;
        return decode_fields(decoder, json, "{ss}", "basic", &secret->user) &&
               ((!strchr(secret->user, ':') && (!*secret->user || is_printable(secret->user))) ||
                reject(decoder, json,
                       "`basic` is the user's name: printable ASCII, with no colon"));
    }
    if (json_object_get(json, "sigv4")) {
        secret->kind = CREDENTIAL_SIGV4;
        return decode_fields(decoder, json, "{ss ss}", "sigv4", &secret->service, "region",
                             &secret->region) &&
               ((is_word(secret->service, "-", WORD_MAX) &&
                 is_word(secret->region, "-", WORD_MAX)) ||
                reject(decoder, json, "write it as {sigv4: s3, region: us-east-1}"));
    }
    secret->kind = CREDENTIAL_HEADER;
    return decode_fields(decoder, json, "{ss ss}", "header", &secret->header, "format",
                         &secret->format) &&
           blame(decoder, json, check_header(secret, decoder->error));
}

static bool decode_identity(struct decoder *decoder, json_t *json, struct credential *identity)
{
    static const struct range lifetimes = {1000, DAY_MS, RANGE_DURATION};
    json_t *lifetime;
    if (identity->kind != CREDENTIAL_NONE)
        return reject(decoder, json, "a grant has a `secret` or an `identity`, not both");
    identity->kind = CREDENTIAL_IDENTITY;
    return decode_fields(decoder, json, "{ss so ss ss}", "audience", &identity->audience,
                         "lifetime", &lifetime, "header", &identity->header, "format",
                         &identity->format) &&
           decode_number(decoder, lifetime, &lifetimes, &identity->lifetime_ms) &&
           (is_printable(identity->audience) ||
            reject(decoder, json, "an audience is 1 to %d printable ASCII characters",
                   FIELD_MAX)) &&
           blame(decoder, json, check_header(identity, decoder->error));
}

static bool decode_url_keys(struct decoder *decoder, json_t *json, struct grant *grant)
{
    json_t *graphql = json_object_get(json, "graphql"), *secret = json_object_get(json, "secret");
    json_t *identity = json_object_get(json, "identity");
    if (grant->ca && (strlen(grant->ca) > CA_MAX ||
                      strncmp(grant->ca, TABLE_CA_BEGIN, strlen(TABLE_CA_BEGIN)) != 0))
        return reject(decoder, json, "`ca` must be at most 1MiB of PEM certificates");
    return decode_rules(decoder, json_object_get(json, "read"), RULE_READ, &grant->read) &&
           decode_rules(decoder, json_object_get(json, "write"), RULE_WRITE, &grant->write) &&
           decode_websockets(decoder, json_object_get(json, "websocket"), &grant->websocket) &&
           decode_text(decoder, graphql, &grant->graphql) &&
           (!graphql || check_rule(decoder, graphql, grant->graphql, RULE_GRAPHQL)) &&
           (!secret || decode_secret(decoder, secret, &grant->credential)) &&
           (!identity || decode_identity(decoder, identity, &grant->credential));
}

static bool decode_network_grant(struct decoder *decoder, json_t *json, struct grant *grant)
{
    /* The keys that `later` takes are decode_url_keys's. A tcp grant's format stops before them. */
    const char *format = grant->kind == GRANT_TCP ? "{so s?o s?o s?o s?o}"
                                                  : "{so s?o s?o s?o s?o s?s so so so s?o s?o s?o}";
    json_t *endpoint, *address = NULL, *timeout = NULL, *expires = NULL, *budget = NULL, *later;
    struct address_range range;
    return decode_fields(decoder, json, format, kind_names[grant->kind], &endpoint, "address",
                         &address, "timeout", &timeout, "expires", &expires, "budget", &budget,
                         "ca", &grant->ca, "read", &later, "write", &later, "websocket", &later,
                         "graphql", &later, "secret", &later, "identity", &later) &&
           decode_endpoint(decoder, endpoint, grant) &&
           decode_text(decoder, address, &grant->address) &&
           (!address ||
            blame(decoder, address, address_range_parse(grant->address, &range, decoder->error))) &&
           decode_number(decoder, timeout, &durations, &grant->timeout_ms) &&
           decode_bounds(decoder, expires, budget, grant) &&
           (grant->kind == GRANT_TCP || decode_url_keys(decoder, json, grant));
}

bool decode_grant(struct decoder *decoder, json_t *json, struct grant *grant)
{
    for (size_t kind = 0; kind < ARRAY_COUNT(kind_names); kind++) {
        if (json_object_get(json, kind_names[kind])) {
            grant->kind = (enum grant_kind)kind;
            return grant_is_network(grant) ? decode_network_grant(decoder, json, grant)
                                           : decode_file_grant(decoder, json, grant);
        }
    }
    return reject(decoder, json, "it is of no known kind");
}

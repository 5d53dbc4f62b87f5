/* What decides a request: hosts, names and addresses, targets and rules, and GraphQL. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "net/broker/upstream/names.h"
#include "policy/address.h"
#include "policy/conditions.h"
#include "policy/covers.h"
#include "policy/decide.h"
#include "policy/graphql.h"
#include "policy/host.h"
#include "policy/rule.h"
#include "tests/fuzz/fuzz.h"

/* On three lines: a grant's `url` or `tcp`, the Host of a request, and an `address`. */
void fuzz_hosts(struct input input)
{
    char *granted = input_line(&input), *asked = input_line(&input), *address = input_line(&input);
    struct endpoint grant, host = {.scheme = SCHEME_HTTPS};
    struct error error;
    bool valid = endpoint_parse(granted, !strstr(granted, "//"), &grant, &error);
    if (authority_parse(asked, strlen(asked), &host)) {
        char again[HOST_MAX + 1];
        size_t size = strlen(host.host);
        REQUIRE(strspn(host.host, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == size && host.port);
        REQUIRE(host_parse(host.host, size, again) && strcmp(host.host, again) == 0);
        if (valid && endpoint_covers(&grant, &host)) {
            bool wildcard = grant.host[0] == '*';
            const char *tail = host.host + size - strlen(grant.host + wildcard);
            REQUIRE(wildcard ? tail > host.host && *tail == '.' : tail == host.host);
            REQUIRE(strcmp(tail, grant.host + wildcard) == 0 && grant.port == host.port);
        }
    }
    struct address_range range;
    if (address_range_parse(address, &range, &error)) {
        REQUIRE(address_range_covers(&range, &range) && address_allowed(&range.base, &range));
        struct in6_addr *base = &range.base;
        bool local = IN6_IS_ADDR_LOOPBACK(base) || IN6_IS_ADDR_LINKLOCAL(base) ||
                     (IN6_IS_ADDR_V4MAPPED(base) && base->s6_addr[12] == 127);
        REQUIRE(!address_allowed(base, NULL) || !local);
    }
    free(granted);
    free(asked);
    free(address);
}

/* A name server's reply to the broker. The same bytes are its hosts file and its resolv.conf. */
void fuzz_resolver(struct input input)
{
    struct buffer query = {0}, file = {0};
    struct addresses found = {0};
    names_make_query(&query, "a.test", 1);
    query.data[0] = 0; /* a fixed id, which a seed can have */
    query.data[1] = 7;
    int code = names_read_reply(&query, (const uint8_t *)input.data, input.size, &found);
    REQUIRE(code < 0 ? !found.count : memcmp(input.data, query.data, 2) == 0);
    for (size_t i = 0; i < found.count; i++)
        REQUIRE(memmem(input.data, input.size, found.items[i].s6_addr + 12, 4));

    char word[HOST_MAX + 1];
    buffer_append(&file, input.data, input.size);
    names_search_hosts(file.data, "a.test", &found);
    REQUIRE(found.count <= ADDRESSES_MAX);
    if (names_setting(file.data, "search", 1, word))
        REQUIRE(strstr(file.data, word) && !strpbrk(word, " #\n"));
    buffer_free(&query);
    buffer_free(&file);
}

static enum verdict judge(const char *read, const char *write, const char *method,
                          const char *target)
{
    /* The query's parameters come as headers too, for the rules that name one. */
    struct parameters query = {0};
    struct header headers[8];
    struct question question = {method, target, .headers.items = headers};
    if (strlen(target) <= TARGET_SIZE_MAX)
        parameters_parse_query(&query, target_query(target));
    for (size_t i = 0; i < MIN(query.count, ARRAY_COUNT(headers)); i++)
        if (!strcasestr(query.items[i].name, "copy"))
            headers[question.headers.count++] =
                (struct header){query.items[i].name, query.items[i].value};

    struct grant grant = {.read = {&(struct grant_rule){.text = read}, read != NULL},
                          .write = {&(struct grant_rule){.text = write}, write != NULL}};
    enum verdict verdict = decide_request(&grant, &question, &(struct error){""}).verdict;
    parameters_free(&query);
    return verdict;
}

static void require_no_climbing(const char *target)
{
    struct buffer path = {0};
    buffer_printf(&path, "%.*s/", (int)strcspn(target, "?"), target);
    for (int round = 0; round < 2; round++) {
        path.size = percent_decode(path.data, path.size);
        for (size_t i = 0; i + 3 < path.size; i++)
            REQUIRE(!strchr("/\\", path.data[i]) || memcmp(path.data + i + 1, "..", 2) != 0 ||
                    !strchr("/\\;", path.data[i + 3]));
    }
    buffer_free(&path);
}

/* A query that met a rule's parameters is noticed when it comes as a form instead. */
static void require_form_is_seen(const char *rule, const char *method, const char *target)
{
    struct buffer form = {0};
    buffer_append_text(&form, target_query(target));
    const char *parameters = target_query(rule);
    bool plain_name = isalpha((unsigned char)parameters[0]) && parameters[1] == '=';
    struct arguments arguments;
    arguments_parse(&arguments, &(struct question){method, "/", .body = &form}, false);
    REQUIRE(!conditions_are(safe_from_body, rule, &arguments) || !plain_name);
    arguments_free(&arguments);
    buffer_free(&form);
}

static void judge_request(const char *first, const char *second, const char *method, char *target)
{
    bool by_first = judge(first, NULL, method, target) != VERDICT_DENY;
    bool by_second = judge(second, NULL, method, target) != VERDICT_DENY;
    /* `cordon diff` relies on this to say that nothing has widened. */
    REQUIRE(!rule_covers(first, second) || by_first || !by_second);
    if (!by_second)
        return;
    require_no_climbing(target);

    /* What is allowed is already in its normal form. */
    char *normal = strdup(target);
    target_remove_dot_segments(normal);
    REQUIRE(strcmp(normal, target) == 0);
    free(normal);

    require_form_is_seen(second, method, target);
    /* What a write rule matches is no read, in any case of letters. */
    for (char *at = target; *at && *at != '?'; at++)
        *at = (char)toupper((unsigned char)*at);
    REQUIRE(judge(first, second, method, target) != VERDICT_READ);
}

/* On four lines: two rules, a method and a target. */
void fuzz_rules(struct input input)
{
    char *first = input_line(&input), *second = input_line(&input);
    char *method = input_line(&input), *target = input_line(&input);
    struct error error;
    bool is_token = !strchr(method, ' ');
    target_remove_dot_segments(target);
    if (rule_check(first, RULE_READ, &error) && rule_check(second, RULE_WRITE, &error) && is_token)
        judge_request(first, second, method, target);
    free(first);
    free(second);
    free(method);
    free(target);
}

static bool reads_with(const char *before, const struct buffer *document, const char *after)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s%s%s", before, document->data, after);
    bool reads = graphql_document_reads(text.data, text.size);
    buffer_free(&text);
    return reads;
}

static bool request_reads(const char *method, const char *query, const char *type,
                          const struct buffer *body)
{
    struct buffer target = {0};
    buffer_printf(&target, "/?%s", query);
    struct header header = {"Content-Type", type};
    struct question question = {method, target.data, {&header, type != NULL}, .body = body};
    bool reads = target.size <= TARGET_SIZE_MAX && graphql_request_reads(&question);
    buffer_free(&target);
    return reads;
}

/* One text, taken as a document, as a JSON body and as a query string. */
void fuzz_graphql(struct input input)
{
    struct buffer text = {0}, query = {0}, none = {0};
    buffer_append(&text, input.data, input.size);
    bool reads = request_reads("POST", "", "application/graphql", &text);
    if (reads) {
        REQUIRE(reads_with("{a}", &text, "\n{a}"));
        REQUIRE(!reads_with("", &text, "\nmutation{a}") && !reads_with("mutation{a}", &text, ""));
    }
    buffer_append_text(&query, "query=");
    percent_encode(&query, text.data, text.size, "");
    REQUIRE(reads || !request_reads("GET", query.data, NULL, &none));

    if (request_reads("POST", "", "application/json; charset=utf-8", &text))
        REQUIRE(strchr("{[", text.data[strspn(text.data, " \t\r\n")]));
    if (request_reads("GET", text.data, NULL, &none))
        REQUIRE(strchr(text.data, '='));
    buffer_free(&text);
    buffer_free(&query);
}

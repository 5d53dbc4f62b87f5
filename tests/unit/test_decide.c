#include <string.h>

#include "policy/covers.h"
#include "policy/decide.h"
#include "policy/fields.h"
#include "policy/graphql.h"
#include "policy/rule.h"
#include "tests/unit/unit.h"

static struct grant_rule reads[] = {
    {.text = "GET /public/**"},
    {.text = "GET /users/*/name"},
    {.text = "GET /**/deep/*/end"},
    {.text = "GET /refs?service=fetch"},
    {.text = "GET /projects/a%2Fb/*"},
    {.text = "POST /rpc/**"},
    {.text = "POST /*"},
};
static struct grant_rule writes[] = {
    {.text = "POST /rpc/delete"},     {.text = "GET /public/reset?confirm=yes"},
    {"DELETE /pods/*", "dryRun=All"}, {"PATCH /pods/*", "dryRun=All"},
    {.text = "PUT /pods/*"},
};
static const struct grant grant = {
    .read = {reads, ARRAY_COUNT(reads)},
    .write = {writes, ARRAY_COUNT(writes)},
    .websocket = {(const char *[]){"/watch/*", NULL}, 1},
    .graphql = "/graphql",
};

static struct error reason;

static struct decision decide(const struct grant *under, const char *method, const char *target,
                              bool websocket)
{
    reason.text[0] = '\0';
    return decide_request(under, &(struct question){method, target, .websocket = websocket},
                          &reason);
}

static const struct {
    const char *method, *target;
    enum verdict verdict;
} requests[] = {
    {"GET", "/public", VERDICT_READ},
    {"HEAD", "/public/a/b/?x=../y", VERDICT_READ},
    {"GET", "/public/caf%C3%A9%20100%25.txt", VERDICT_READ},
    {"GET", "/public/@scope%2fname", VERDICT_READ},
    {"GET", "/public/.hidden/a..b;v=1", VERDICT_READ},
    {"GET", "/%70ublic/a", VERDICT_READ},
    {"GET", "/public//a", VERDICT_READ},
    {"GET", "/public/caf%E9", VERDICT_READ},
    {"GET", "/graphql?query=%7Ba%7D", VERDICT_READ},
    {"GET", "/users/%23general/name", VERDICT_READ},
    {"GET", "/projects/a%2Fb/issues", VERDICT_READ},
    {"GET", "/deep/deep/x/deep/y/end", VERDICT_READ},
    {"GET", "/refs?a=b&service=%66etch", VERDICT_READ},
    {"POST", "/rpc/list", VERDICT_READ},
    {"GET", "/public/reset?confirm=no", VERDICT_READ},

    {"GET", "/publicity", VERDICT_DENY},
    {"GET", "/PUBLIC/a", VERDICT_DENY},
    {"get", "/public", VERDICT_DENY},
    {"PUT", "/public/a", VERDICT_DENY},
    {"CONNECT", "/public", VERDICT_DENY},
    {"GET", "/users/name", VERDICT_DENY},
    {"GET", "/users/a/b/name", VERDICT_DENY},
    {"GET", "/users/a%2Fb/name", VERDICT_DENY},
    {"GET", "/users/a%252Fb/name", VERDICT_DENY},
    {"GET", "/users/a\\b/name", VERDICT_DENY},
    {"GET", "/users/;x/name", VERDICT_DENY},
    {"GET", "/projects/a/b/issues", VERDICT_DENY},
    {"GET", "/public%2Fa", VERDICT_DENY},
    {"GET", "/public/../secret", VERDICT_DENY},
    {"GET", "/public/./a", VERDICT_DENY},
    {"GET", "/public/..", VERDICT_DENY},
    {"GET", "/public/%2e%2E/secret", VERDICT_DENY},
    {"GET", "/public/%252e%252e/secret", VERDICT_DENY},
    {"GET", "/public/..%2fsecret", VERDICT_DENY},
    {"GET", "/public/..%5csecret", VERDICT_DENY},
    {"GET", "/public/..;/secret", VERDICT_DENY},
    {"GET", "/public/..%20/secret", VERDICT_DENY},
    {"GET", "/public/%c0%ae%c0%ae/secret", VERDICT_DENY},
    {"GET", "/public/%u002e", VERDICT_DENY},
    {"GET", "/public/a%00", VERDICT_DENY},
    {"GET", "/public/a%250d%250a", VERDICT_DENY},
    {"GET", "/public/a#b", VERDICT_DENY},
    {"GET", "/public/a b", VERDICT_DENY},
    {"GET", "/users//name", VERDICT_DENY},
    {"GET", "/users/a//name", VERDICT_DENY},
    {"GET", "/public/%e0%80%ae", VERDICT_DENY},
    {"GET", "//public", VERDICT_DENY},
    {"GET", "http://a.test/public", VERDICT_DENY},
    {"GET", "/public?_method=DELETE", VERDICT_DENY},
    {"GET", "/public?a;.%4Dethod=DELETE", VERDICT_DENY},
    {"GET", "/public?$httpMethod=DELETE", VERDICT_DENY},
    {"GET", "/public?%24httpmethod=DELETE", VERDICT_DENY},
    {"GET", "/public?_HttpMethod=DELETE", VERDICT_DENY},
    {"GET", "/public?x-http-method-override=DELETE", VERDICT_DENY},
    {"GET", "/refs", VERDICT_DENY},
    {"GET", "/refs?service=push", VERDICT_DENY},
    {"GET", "/refs?service=fetch&service=push", VERDICT_DENY},
    {"GET", "/refs?service=fetch&SERVICE=push", VERDICT_DENY},
    {"GET", "/refs?service=fetch&a=b;service=push", VERDICT_DENY},
    {"GET", "/refs?a=b;service=fetch", VERDICT_DENY},
    {"GET", "/refs?service=fetch&[service]=push", VERDICT_DENY},
    {"GET", "/watch/pods", VERDICT_DENY},

    {"POST", "/rpc/delete", VERDICT_WRITE},
    {"POST", "/rpc/delete/", VERDICT_WRITE},
    {"POST", "/rpc/DELETE", VERDICT_WRITE},
    {"POST", "/rpc/%64elete", VERDICT_WRITE},
    {"POST", "/rpc/%2564elete", VERDICT_WRITE},
    {"POST", "/rpc/delete;x", VERDICT_WRITE},
    {"POST", "/rpc/delete%3Fx", VERDICT_WRITE},
    {"POST", "/rpc/%2Fdelete", VERDICT_WRITE},
    {"HEAD", "/public/reset?confirm=no&confirm=YES", VERDICT_WRITE},
    {"POST", "/GraphQL", VERDICT_WRITE},
    {"POST", "/graphql;x", VERDICT_WRITE},
    {"POST", "/rpc//delete", VERDICT_WRITE},
    {"POST", "/graphql/", VERDICT_WRITE},
    {"GET", "/graphql?query=x", VERDICT_WRITE},
};

START_TEST(requests_get_their_verdicts)
{
    for (size_t i = 0; i < ARRAY_COUNT(requests); i++) {
        struct decision decision = decide(&grant, requests[i].method, requests[i].target, false);
        ck_assert_msg(decision.verdict == requests[i].verdict, "%s %s got %d", requests[i].method,
                      requests[i].target, decision.verdict);
        ck_assert(decision.verdict == VERDICT_DENY ? reason.text[0] : decision.rule != NULL);
        decision = decide(&(struct grant){0}, requests[i].method, requests[i].target, false);
        ck_assert_int_eq(decision.verdict, VERDICT_DENY);
    }
    ck_assert_int_eq(decide(&grant, "GET", "/watch/pods", true).verdict, VERDICT_READ);
    ck_assert_int_eq(decide(&grant, "GET", "/public", true).verdict, VERDICT_DENY);
}

START_TEST(targets_have_limits)
{
    char target[TARGET_SIZE_MAX + 2] = "/public/";
    memset(target + 8, 'a', TARGET_SIZE_MAX - 8);
    ck_assert_int_eq(decide(&grant, "GET", target, false).verdict, VERDICT_READ);
    target[TARGET_SIZE_MAX] = 'a';
    ck_assert_int_eq(decide(&grant, "GET", target, false).verdict, VERDICT_DENY);
    target[TARGET_SIZE_MAX] = '\0';
    for (size_t i = 1; i < TARGET_SEGMENTS_MAX; i++)
        target[7 + 2 * i] = '/';
    ck_assert_int_eq(decide(&grant, "GET", target, false).verdict, VERDICT_DENY);
}

START_TEST(a_method_field_is_found_wherever_a_form_is_cut)
{
    static const char *const forms[] = {
        "_method=PUT",
        "a=b%26%5F%4D%45%54%48%4F%44%3D",
        "a&+.method=PUT",
        "name=\"_method\"\r\n",
        "name=_method\r\n",
        "name='_method'",
        "name=_method ;",
        "name=\"\\_m\\ethod\"",
        "Content-ID:_method\r\n",
        "[_method]=PUT",
        "]_method=PUT",
        "payment_method=card&_methods=a&a[b][method]=c&d=+.method+&padding=0123456789012345678901"};
    for (size_t i = 0; i < ARRAY_COUNT(forms); i++) {
        size_t size = strlen(forms[i]);
        for (size_t step = 1; step <= size; step++) {
            struct field_search search = {.type.kind = BODY_KIND_FORM, .names = override_fields};
            bool found = false;
            for (size_t at = 0; at < size; at += step)
                found |= field_search_feed(&search, forms[i] + at, MIN(step, size - at)) != NULL;
            ck_assert_msg(found == (i + 1 < ARRAY_COUNT(forms)), "%s by %zu", forms[i], step);
            field_search_free(&search);
        }
    }
}

static bool can_dry_run(const char *method, const char *target, const char *body)
{
    struct decision decision = decide(&grant, method, target, false);
    ck_assert_int_eq(decision.verdict, VERDICT_WRITE);
    struct buffer bytes = {(char *)body, strlen(body), 0};
    return !decide_dry_run(&(struct question){method, target, .body = &bytes}, &decision);
}

START_TEST(a_dry_run_that_might_be_real_is_refused)
{
    ck_assert(can_dry_run("PATCH", "/pods/a?x=1", "{}") && can_dry_run("DELETE", "/pods/a", ""));
    ck_assert(!can_dry_run("DELETE", "/pods/a", "{}"));
    ck_assert(!can_dry_run("PATCH", "/pods/a?dry%52un=", "{}"));
    ck_assert(!can_dry_run("PUT", "/pods/a", "{}"));
    ck_assert(!can_dry_run("PATCH", "/pods/a", "a=b&dryRun"));
    ck_assert(!can_dry_run("PATCH", "/pods/a", "{\"dryRun\": false}"));
}

START_TEST(bad_rules_are_refused)
{
    static const char *const bad[] = {"",
                                      "GET",
                                      "/a",
                                      "get /a",
                                      "GET  /a",
                                      "GET a",
                                      "PUT /a",
                                      "PATCH /a",
                                      "DELETE /a",
                                      "TRACE /a",
                                      "GET /a*",
                                      "GET /*a",
                                      "GET /***",
                                      "GET /a/../b",
                                      "GET /a?*=b",
                                      "GET /a?b=c*",
                                      "GET /a?b=c;d",
                                      "GET /a b",
                                      "GET /a?b=%2A",
                                      "GET /a?b=%2a&c=d",
                                      "GET /a?b=%2A%00"};
    struct error error;
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        ck_assert_msg(!rule_check(bad[i], RULE_READ, &error), "%s", bad[i]);
    ck_assert(rule_check("POST /a/*/**?b=*&c=d", RULE_READ, &error));
    ck_assert(!rule_check("CONNECT /a", RULE_WRITE, &error));
    ck_assert(!rule_check("/a/*", RULE_GRAPHQL, &error));
    ck_assert(rule_check_dry_run("dryRun=All", &error) && !rule_check_dry_run("a=b&c=d", &error));
}

START_TEST(a_rule_covers_only_narrower_ones)
{
    static const char *const pairs[][2] = {
        {"GET /**", "GET /a/*"}, {"GET /*", "GET /a"},     {"GET /a/**", "GET /a/*"},
        {"GET /a", "HEAD /a"},   {"GET /a", "GET /a?b=c"}, {"GET /a?b=*", "GET /a?b=c"},
        {"/*", "/%2A"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(pairs); i++)
        ck_assert_msg(rule_covers(pairs[i][0], pairs[i][1]) &&
                          !rule_covers(pairs[i][1], pairs[i][0]),
                      "%s", pairs[i][1]);
    /* The second allows a path that the first refuses, since a server may split it. */
    ck_assert(!rule_covers("GET /a/*", "GET /a/b%2Fc") && rule_covers("GET /a/**", "GET /a/b%2Fc"));
}

static bool document_reads(const char *text)
{
    return graphql_document_reads(text, strlen(text));
}

START_TEST(graphql_documents_are_classified)
{
    static const char *const queries[] = {
        "{a}",
        "query Q($v: In = {a: [1, -2.5e+3]}) @d {mutation {b}}",
        "# mutation\r\n{a}",
        "fragment F on T {a} query {...F}",
        "{a(s: \"} mutation { \\\" \")}",
        "{a(s: \"\"\"\n}\"\"\")}",
    };
    static const char *const others[] = {
        "",
        "mutation {a}",
        "subscription {a}",
        "{a} mutation M {b}",
        ",mutation{a}",
        "query{a}mutation{b}",
        "#\rmutation {a}\n{a}",
        "{a} #\u2028mutation {a}",
        "fragment F on T {a}",
        "queryx {a}",
        "{a",
        "{a}}",
        "{a(}) }",
        "{a(s: \"\\",
        "query mutation {a}",
        "type T {a: B}",
        "\ufeffmutation {a}",
        "{a(s: \"\"\"\\\"\"\")} mutation {b(s: \"\"\")}",
    };
    for (size_t i = 0; i < ARRAY_COUNT(queries); i++)
        ck_assert_msg(document_reads(queries[i]), "%s", queries[i]);
    for (size_t i = 0; i < ARRAY_COUNT(others); i++)
        ck_assert_msg(!document_reads(others[i]), "%s", others[i]);
    ck_assert(!graphql_document_reads("{a}\0mutation {b}", 16));
}

static bool request_reads(const char *method, const char *query, const char *type, const char *body)
{
    CLEANUP(buffer_free) struct buffer target = {0};
    buffer_printf(&target, "/?%s", query);
    struct buffer bytes = {(char *)body, strlen(body), 0};
    struct header header = {"Content-Type", type};
    return graphql_request_reads(
        &(struct question){method, target.data, {&header, type != NULL}, .body = &bytes});
}

static bool post_reads(const char *query, const char *type, const char *body)
{
    return request_reads("POST", query, type, body);
}

START_TEST(graphql_requests_in_doubt_are_writes)
{
    const char *json = "application/json", *plain = "{\"query\":\"{a}\",\"variables\":{}}";
    ck_assert(post_reads("", json, plain) &&
              post_reads("", "application/json; charset=UTF-8", plain));
    ck_assert(post_reads("", json, "[{\"query\":\"{a}\"},{\"query\":\"{b}\"}]"));
    ck_assert(post_reads("", "application/graphql", "{a}"));
    static const char *const others[] = {
        "",
        "[]",
        "{}",
        "{\"query\":1}",
        "[{\"query\":\"{a}\"},{\"query\":\"mutation{b}\"}]",
        "{\"query\":\"mutation{b}\",\"query\":\"{a}\"}",
        "{\"query\":\"{a}\",\"Query\":\"mutation{b}\"}",
        "{\"query\":\"\\u006dutation{b}\"}",
        "{\"query\":\"{a}\",\"extensions\":{\"persistedQuery\":{}}}",
        "{\"query\":\"{a}\",\"id\":\"7\"}",
        "{\"query\":\"{a}\"} {}",
    };
    for (size_t i = 0; i < ARRAY_COUNT(others); i++)
        ck_assert_msg(!post_reads("", json, others[i]), "%s", others[i]);
    ck_assert(!post_reads("query=mutation{b}", json, plain) && !post_reads("", NULL, plain));
    ck_assert(!post_reads("", "application/json; charset=utf-7", plain));

    ck_assert(post_reads(
        "", json, "{\"query\":\"{a}\",\"extensions\":{\"clientLibrary\":{\"name\":\"a\"}}}"));
    ck_assert(!post_reads("", json,
                          "{\"query\":\"{a}\",\"extensions\":{\"clientLibrary\":{},\"id\":1}}"));
    ck_assert(request_reads("GET", "query={a}&extensions={%22clientLibrary%22:{}}", NULL, ""));
    ck_assert(!request_reads("GET", "query={a}&extensions={%22persistedQuery%22:{}}", NULL, ""));
    ck_assert(request_reads("GET", "query=%7Ba%7D&variables={}", NULL, ""));
    ck_assert(!request_reads("GET", "query=mutation{a}", NULL, ""));
    ck_assert(!request_reads("GET", "query=mutation{a}&query={a}", NULL, ""));
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, requests_get_their_verdicts);
    tcase_add_test(tests, targets_have_limits);
    tcase_add_test(tests, a_dry_run_that_might_be_real_is_refused);
    tcase_add_test(tests, a_method_field_is_found_wherever_a_form_is_cut);
    tcase_add_test(tests, bad_rules_are_refused);
    tcase_add_test(tests, a_rule_covers_only_narrower_ones);
    tcase_add_test(tests, graphql_documents_are_classified);
    tcase_add_test(tests, graphql_requests_in_doubt_are_writes);
}

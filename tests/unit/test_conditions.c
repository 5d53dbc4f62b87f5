/* Rules on what is inside a request: headers, form fields, AWS's operations and S3's copies. */
#include <string.h>

#include "base/alloc.h"
#include "policy/advice.h"
#include "policy/covers.h"
#include "policy/decide.h"
#include "policy/fields.h"
#include "policy/rule.h"
#include "tests/unit/unit.h"

/* An example ends where it has no more to say. */
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

#define FORM      "Content-Type", "application/x-www-form-urlencoded; charset=utf-8"
#define JSON      "Content-Type", "application/x-amz-json-1.0"
#define MULTIPART "Content-Type", "multipart/form-data; boundary=b"
#define TARGET    "X-Amz-Target"

struct example {
    enum verdict verdict;
    const char *method, *target, *body;
    const char *headers[6];
};

static struct error reason;

static struct decision decide(const struct grant *grant, const char *host,
                              const struct example *example)
{
    struct header headers[3];
    struct buffer body = {(char *)example->body, example->body ? strlen(example->body) : 0, 0};
    struct question question = {
        example->method, example->target, {headers, 0}, .has_body = example->body, .host = host};
    for (size_t i = 0; i < 6 && example->headers[i]; i += 2)
        headers[question.headers.count++] =
            (struct header){example->headers[i], example->headers[i + 1]};

    /* As the broker does, it gives the body only if it is asked for. */
    struct decision decision = decide_request(grant, &question, &reason);
    question.body = &body;
    if (decision.verdict == VERDICT_NEEDS_BODY)
        decision = decide_request(grant, &question, &reason);
    return decision;
}

static void expect(const struct grant *grant, const struct example *examples, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        enum verdict verdict = decide(grant, "api.test", &examples[i]).verdict;
        ck_assert_msg(verdict == examples[i].verdict, "example %zu, %s %s, got %d: %s", i,
                      examples[i].method, examples[i].target, verdict, reason.text);
    }
}

static struct grant_rule aws_reads[] = {
    {.text = "GET /**"},
    {.text = "POST /**"},
    {.text = "GET /?Action=ListUsers"},
    {.text = "POST / form:Action=Describe*"},
    {.text = "POST / header:X-Amz-Target=DynamoDB_20120810.Get*"},
};
static struct grant_rule aws_writes[] = {
    {.text = "POST / form:Action=CreateUser"},
    {.text = "POST / header:X-Amz-Target=DynamoDB_20120810.PutItem"},
};
static const struct grant aws = {
    .name = "aws",
    .read = {aws_reads, ARRAY_COUNT(aws_reads)},
    .write = {aws_writes, ARRAY_COUNT(aws_writes)},
    .credential.kind = CREDENTIAL_SIGV4,
};

START_TEST(an_aws_operation_is_a_read_only_if_a_rule_names_it)
{
    static const struct example examples[] = {
        {VERDICT_READ, "GET", "/bucket/key?list-type=2&prefix=Action"},
        {VERDICT_READ, "POST", "/_search", "{\"q\":\"a&Action=b\"}", {JSON}},
        {VERDICT_READ, "GET", "/?Action=ListUsers&Version=1"},
        {VERDICT_READ, "POST", "/", "Action=DescribeInstances&Filter.1.Name=operation", {FORM}},
        {VERDICT_READ, "POST", "/?Action=DescribeInstances"},
        {VERDICT_READ, "POST", "/", "{}", {JSON, "x-amz-target", "DynamoDB_20120810.GetItem"}},

        {VERDICT_WRITE, "POST", "/", "Action=CreateUser&UserName=a", {FORM}},
        {VERDICT_WRITE, "POST", "/", "{}", {JSON, TARGET, "DynamoDB_20120810.PutItem"}},

        {VERDICT_DENY, "GET", "/?Action=DeleteUser"},
        {VERDICT_DENY, "GET", "/a?%61ction=DeleteUser"},
        {VERDICT_DENY, "GET", "/?a=b;Action=DeleteUser"},
        {VERDICT_DENY, "GET", "/?Operation=DeleteUser"},
        {VERDICT_DENY, "GET", "/?X-Amz-Target=DynamoDB_20120810.DeleteTable"},
        {VERDICT_DENY, "GET", "/?Action=ListUsers&Action=DeleteUser"},
        {VERDICT_DENY, "GET", "/?Action=ListUsers", "Action=DeleteUser", {FORM}},
        {VERDICT_DENY, "GET", "/?Action=ListUsers", NULL, {TARGET, "IAM.DeleteUser"}},
        {VERDICT_DENY, "GET", "/", NULL, {"X_Amz_Target", "IAM.DeleteUser"}},
        {VERDICT_DENY, "POST", "/", "Action=DeleteUser", {FORM}},
        {VERDICT_DENY, "POST", "/", "Action=DeleteUser", {"Content-Type", "text/plain"}},
        {VERDICT_DENY, "POST", "/", "Action=DeleteUser"},
        {VERDICT_DENY, "POST", "/", "--b\r\na: name=\"Action\"\r\n\r\nDeleteUser", {MULTIPART}},
        {VERDICT_DENY, "POST", "/", "Action=DescribeX&Action=DeleteUser", {FORM}},
        {VERDICT_DENY, "POST", "/?Action=DeleteUser", "Action=DescribeX", {FORM}},
        {VERDICT_DENY, "POST", "/", "Action=Describe,DeleteUser", {FORM}},
        {VERDICT_DENY, "POST", "/", "Action=DescribeX", {FORM, "Content-Encoding", "gzip"}},
        {VERDICT_DENY, "POST", "/", "{}", {JSON, TARGET, "DynamoDB_20120810.DeleteTable"}},
        {VERDICT_DENY, "POST", "/", "{}", {JSON, TARGET, "DynamoDB_20120810.Get.DeleteTable"}},
        {VERDICT_DENY,
         "POST",
         "/?Action=DeleteTable",
         "{}",
         {JSON, TARGET, "DynamoDB_20120810.Get"}},
        {VERDICT_DENY, "POST", "/", "{}", {TARGET, "DynamoDB_20120810.Get", TARGET, "D.Delete"}},
    };
    expect(&aws, examples, ARRAY_COUNT(examples));

    struct grant unsigned_grant = aws;
    unsigned_grant.credential.kind = CREDENTIAL_NONE;
    expect(&unsigned_grant, &(struct example){VERDICT_READ, "GET", "/?Action=DeleteUser"}, 1);
}

START_TEST(advice_names_the_operation_and_calls_it_a_write)
{
    CLEANUP(free_text)
    char *advice = advice_for_request(&aws, &(struct question){"GET", "/?Action=Delete*"});
    ck_assert_ptr_nonnull(strstr(advice, "write: [\"GET / form:Action=Delete%2A\"]"));
}

START_TEST(what_might_match_a_write_rule_is_no_read)
{
    static struct grant_rule reads[] = {{.text = "POST /rpc"}, {.text = "GET /a form:do=list"}};
    static struct grant_rule writes[] = {
        {.text = "POST /rpc header:X-Op=Files.Delete"},
        {.text = "POST /rpc form:do=drop"},
        {.text = "POST /other?name=*"},
    };
    static const struct grant grant = {.read = {reads, 2}, .write = {writes, 3}};
    static const struct example examples[] = {
        {VERDICT_READ, "POST", "/rpc", "do=list&name=a", {FORM, "X-Op", "Files.Undelete"}},
        {VERDICT_READ, "POST", "/rpc", "{\"a\":{\"do\":1},\"b\":\"do\"}", {JSON}},
        {VERDICT_READ, "GET", "/a?do=list"},
        {VERDICT_DENY, "GET", "/a", "do=list", {FORM}},

        {VERDICT_WRITE, "POST", "/rpc", NULL, {"X-Op", "Files.Delete"}},
        {VERDICT_WRITE, "POST", "/rpc", NULL, {"x_op", "List, Other.DELETE"}},
        {VERDICT_WRITE, "POST", "/rpc", "do=list&DO=DROP", {FORM}},
        {VERDICT_WRITE, "POST", "/rpc?do=drop", "do=list", {FORM}},
        {VERDICT_WRITE, "POST", "/rpc", "{\"\\u0064o\":1}", {"Content-Type", "application/json"}},
        {VERDICT_WRITE, "POST", "/rpc", "--b\r\na: name=\"do\"\r\n\r\ndrop", {MULTIPART}},
    };
    expect(&grant, examples, ARRAY_COUNT(examples));
}

START_TEST(a_websocket_cannot_reach_the_graphql_endpoint)
{
    struct grant grant = {.websocket = {(const char *[]){"/**", NULL}, 1}, .graphql = "/graphql"};
    static const char *const targets[] = {"/graphql", "/GraphQL/", "/graphql;a?b", "/%67raphql"};
    for (size_t i = 0; i < ARRAY_COUNT(targets); i++) {
        struct question question = {"GET", targets[i], .websocket = true};
        ck_assert_int_eq(decide_request(&grant, &question, &reason).verdict, VERDICT_DENY);
        ck_assert_ptr_nonnull(strstr(reason.text, "mutations"));
    }
    struct question other = {"GET", "/events", .websocket = true};
    ck_assert_int_eq(decide_request(&grant, &other, &reason).verdict, VERDICT_READ);
}

static bool may_copy(const char *granted, const char *host, const char *read, const char *source)
{
    struct grant grant = {
        .read = {&(struct grant_rule){.text = read}, 1},
        .write = {&(struct grant_rule){.text = "PUT /**"}, 1},
        .credential.kind = CREDENTIAL_SIGV4,
    };
    struct error error;
    ck_assert(endpoint_parse(granted, false, &grant.server, &error));

    struct example copy = {0, "PUT", "/out/a", NULL, {"X-Amz-Copy-Source", source}};
    struct decision decision = decide(&grant, host, &copy);
    ck_assert(decision.verdict == VERDICT_DENY || decision.also_reads);
    return decision.verdict == VERDICT_WRITE;
}

#define AT(host) "https://" host, host

START_TEST(the_source_of_a_copy_must_be_readable)
{
    ck_assert(may_copy(AT("s3.amazonaws.com"), "GET /b/open/**", "/b/open/a?versionId=1"));
    ck_assert(may_copy(AT("s3.amazonaws.com"), "GET /**", "b%2Fa"));
    ck_assert(!may_copy(AT("s3.amazonaws.com"), "GET /b/open/**", "b/closed/a"));
    ck_assert(!may_copy(AT("s3.amazonaws.com"), "GET /b/open/**", "b/open/../closed/a"));
    ck_assert(
        !may_copy(AT("s3.amazonaws.com"), "GET /**", "arn:aws:s3:r:1:accesspoint/a/object/b"));

    /* The bucket is in the host's name. */
    ck_assert(may_copy(AT("b.s3.eu-west-1.amazonaws.com"), "GET /open/**", "b/open/a"));
    ck_assert(!may_copy(AT("b.s3.eu-west-1.amazonaws.com"), "GET /open/**", "open/a"));
    ck_assert(!may_copy(AT("b.s3.eu-west-1.amazonaws.com"), "GET /**", "other/a"));
    ck_assert(may_copy("https://*.s3.amazonaws.com", "b.s3.amazonaws.com", "GET /**", "other/a"));

    /* It may be. */
    ck_assert(!may_copy(AT("b.store.example.com"), "GET /**", "other/a"));
    ck_assert(may_copy(AT("b.store.example.com"), "GET /other/**", "other/a"));
}

START_TEST(conditions_are_checked_and_compared)
{
    static const char *const bad[] = {
        "GET / ",           "GET / a=b",           "GET / header:",      "GET / header:A",
        "GET / header:A=",  "GET / form:=b",       "GET / form:a=*b",    "GET / form:a=b&c=d",
        "GET / form:a=%00", "GET / header:Host=a", "GET /  header:A=b",  "GET //a",
        "GET /a//b",        "GET / cookie:a=b",    "GET / header:A.B=c",
    };
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        ck_assert_msg(!rule_check(bad[i], RULE_READ, &reason), "%s", bad[i]);
    ck_assert(rule_check("POST /a/*?b=* header:A=b%20c* form:d.1=*", RULE_READ, &reason));
    ck_assert(!rule_check("/graphql header:A=b", RULE_GRAPHQL, &reason));

    static const char *const pairs[][2] = {
        {"POST /", "POST / header:A=b"},
        {"POST / header:a=Get*", "POST / header:A=GetItem"},
        {"POST / form:Action=Get*", "POST / form:Action=GetItem*"},
        {"POST /** form:a=*", "POST /b form:a=c header:D=e"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(pairs); i++)
        ck_assert_msg(rule_covers(pairs[i][0], pairs[i][1]) &&
                          !rule_covers(pairs[i][1], pairs[i][0]),
                      "%s", pairs[i][1]);
    ck_assert(!rule_covers("GET /**", "GET /?Action=ListUsers"));
    ck_assert(!rule_covers("POST /", "POST / header:X-Amz-Target=A.B"));
    ck_assert(!rule_covers("POST / header:A=Get*", "POST / header:A=Get.Delete"));
}

static bool overrides(const char *type, const char *body)
{
    struct header header = {"Content-Type", type};
    size_t size = strlen(body), finds = 0;
    for (size_t step = 1; step <= size; step++) {
        struct field_search search = {body_type_of((struct headers){&header, 1}), override_fields};
        bool found = false;
        for (size_t at = 0; at < size && !found; at += step)
            found = field_search_feed(&search, body + at, MIN(step, size - at));
        finds += found;
        field_search_free(&search);
    }
    ck_assert_msg(finds == 0 || finds == size, "%s depends on where it is cut", body);
    return finds > 0;
}

#define PART(name) "--b\r\nContent-Disposition: form-data; name=\"" name "\"\r\n\r\n"

START_TEST(only_the_name_of_a_field_overrides_the_method)
{
    const char *multipart = "multipart/form-data; boundary=\"b\"";
    ck_assert(!overrides(multipart, PART("file") "<input name=\"_method\">&_method=a\r\n--b--"));
    ck_assert(overrides(multipart, PART("file") "a\r\n" PART("_method") "PUT\r\n--b--"));
    ck_assert(overrides(multipart, PART("file") "a\n--b\nname=_method\n\nPUT"));
    ck_assert(overrides(multipart, PART("file") "a--b\r\n\r\nA: name=_method\r\n\r\nPUT"));
    ck_assert(overrides("multipart/form-data", PART("file") "&_method=PUT"));
    ck_assert(
        overrides("multipart/form-data; boundary=b; boundary=c", PART("file") "&_method=PUT"));

    ck_assert(overrides("application/x-www-form-urlencoded", "a=b&%24httpMethod=PUT"));
    ck_assert(overrides("application/json", "{\"a\":[\"}\\\"\"], \"\\u005fmethod\" :\"PUT\"}"));
    ck_assert(!overrides("application/json", "{\"a\":{\"_method\":1},\"b\":\"\\\"_method\\\":\"}"));
}

START_TEST(dot_segments_go_only_where_servers_agree)
{
    static const char *const pairs[][2] = {
        {"/debs/./Packages", "/debs/Packages"},
        {"/./a/b/../c/.?d=/./..", "/a/c/?d=/./.."},
        {"/a/..", "/"},
        {"/.a/..b", "/.a/..b"},
        {"/a/../..", NULL},
        {"/a//../b", NULL},
        {"/a%2Fb/../c", NULL},
        {"/a/;b/../c", NULL},
        {"/a/%2e%2e/b", NULL},
        {"/.//a", NULL},
    };
    for (size_t i = 0; i < ARRAY_COUNT(pairs); i++) {
        CLEANUP(free_text) char *target = xstrdup(pairs[i][0]);
        target_remove_dot_segments(target);
        ck_assert_pstr_eq(target_check(target) ? NULL : target, pairs[i][1]);
    }
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, an_aws_operation_is_a_read_only_if_a_rule_names_it);
    tcase_add_test(tests, advice_names_the_operation_and_calls_it_a_write);
    tcase_add_test(tests, what_might_match_a_write_rule_is_no_read);
    tcase_add_test(tests, a_websocket_cannot_reach_the_graphql_endpoint);
    tcase_add_test(tests, the_source_of_a_copy_must_be_readable);
    tcase_add_test(tests, conditions_are_checked_and_compared);
    tcase_add_test(tests, only_the_name_of_a_field_overrides_the_method);
    tcase_add_test(tests, dot_segments_go_only_where_servers_agree);
}

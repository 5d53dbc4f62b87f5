/*
 * A decision has four steps, any of which can deny the request:
 *
 *   1. Nothing in it may tell the server to take it for another, with a different method, path
 *      or host.
 *   2. A rule must match it, however a server reads it (match.h).
 *   3. At the GraphQL endpoint, what the body asks for decides (graphql.h).
 *   4. What it copies must be something that the task may read (aws.h).
 *
 * The grant has passed table_decode. All else comes from the guest.
 */
#include "policy/decide.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/aws.h"
#include "policy/graphql.h"
#include "policy/match.h"

/* clang-format off */
static const char *const override_headers[] = {
    /* The method. */
    "X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override", "X-Original-Method",
    "X-Forwarded-Method",
    /* The path. */
    "X-Original-URL", "X-Original-URI", "X-Rewrite-URL", "X-Forwarded-URI", "X-Forwarded-Path",
    "X-Forwarded-Prefix", "X-Envoy-Original-Path",
    /* The host. */
    "X-Forwarded-Host", "X-Original-Host", "X-Host", "Forwarded",
};
/* clang-format on */

const char *const override_fields[] = {
    "_method",     /* Rails, Laravel, Symfony, Spring and Express */
    "$httpMethod", /* Google's APIs */
    "_HttpMethod", /* Salesforce */
    NULL,
};

/* Beyond the names of those fields and headers, which some servers take from the query too. */
static const char *const override_parameters[] = {
    "$httpHeaders", /* Google's APIs add the headers that it lists */
    "x-amz-copy-source",
};

/* Both checks are true if there is no override, and otherwise say which. */
static bool check_headers(struct headers headers, struct error *error)
{
    for (size_t i = 0; i < ARRAY_COUNT(override_headers); i++)
        if (headers_mention(headers, override_headers[i]))
            return fail(error, "the %s header could carry the request past a rule",
                        override_headers[i]);

    /* A server behind CGI takes Content_Type for the header that says how to read the body. */
    for (size_t i = 0; i < headers.count; i++) {
        const char *name = headers.items[i].name;
        if (strncasecmp(name, "Content", strlen("Content")) == 0 && strpbrk(name, "!#$%&'*+.^_`|~"))
            return fail(error, "the %.200s header could be taken for another", name);
    }
    return true;
}

static bool check_query(const struct parameters *query, struct error *error)
{
    for (const char *const *name = override_fields; *name; name++)
        if (parameters_mention(query, *name))
            return fail(error, "a %s parameter could override the method", *name);

    for (size_t i = 0; i < ARRAY_COUNT(override_parameters); i++)
        if (parameters_mention(query, override_parameters[i]))
            return fail(error, "a %s parameter could carry the request past a rule",
                        override_parameters[i]);

    for (size_t i = 0; i < ARRAY_COUNT(override_headers); i++) {
        const char *name = override_headers[i];
        if (strstr(name, "Method") && parameters_mention(query, name))
            return fail(error, "a %s parameter could override the method", name);
    }
    return true;
}

static const struct decision denied = {.verdict = VERDICT_DENY};
static const struct decision grantable = {.verdict = VERDICT_DENY, .grantable = true};
static const struct decision undecided = {.verdict = VERDICT_NEEDS_BODY};

static struct decision deny(struct error *reason, const char *text)
{
    error_set(reason, false, "%s", text);
    return denied;
}

static bool body_is_missing(const struct question *question)
{
    return question->has_body && !question->body;
}

static bool is_unsearchable_form(const struct arguments *arguments)
{
    return !arguments->type.plain && arguments->type.kind != BODY_KIND_JSON &&
           headers_find(arguments->headers, "Content-Type");
}

static struct decision decide_by_rules(const struct grant *grant, const struct question *question,
                                       const struct arguments *arguments, struct error *reason)
{
    static const char *const reasons[] = {
        [MATCH_NONE] = "no rule matches",
        [MATCH_UNNAMED_OPERATION] = "it names an AWS operation, which no rule names",
        [MATCH_OTHER_READING] = "a server may read this path as another, which no rule matches",
        [MATCH_ROUND_GRAPHQL] = "a WebSocket at the `graphql` path could carry mutations unseen",
    };

    struct match match = match_request(grant, question, arguments);
    if (match.result == MATCH_NEEDS_BODY)
        return undecided;
    if (match.result == MATCH_NONE || match.result == MATCH_UNNAMED_OPERATION) {
        deny(reason, question->websocket ? "no `websocket` rule matches" : reasons[match.result]);
        /* Guard: request-rules */
        return grantable;
    }
    if (match.result != MATCH_FOUND)
        return deny(reason, reasons[match.result]);

    if (match.role == ROLE_GRAPHQL) {
        if (body_is_missing(question))
            return undecided;
        enum verdict verdict = graphql_request_reads(question) ? VERDICT_READ : VERDICT_WRITE;
        return (struct decision){.verdict = verdict, .rule = match.rule};
    }

    struct decision decision = {
        .verdict = match.role == ROLE_READ ? VERDICT_READ : VERDICT_WRITE,
        .rule = match.rule,
        .dry_run = match.dry_run,
    };
    if (decide_must_search_body(question, &decision) && is_unsearchable_form(arguments))
        return deny(reason, "a form must have one type, no compression, and UTF-8 or the like as "
                            "its charset");
    return decision;
}

/* Steps 1 to 3. */
static struct decision decide_alone(const struct grant *grant, const struct question *question,
                                    struct error *reason)
{
    if (strcmp(question->method, "CONNECT") == 0)
        return deny(reason, "CONNECT would bypass the rules; a tunnel needs a `tcp` grant");
    const char *problem = target_check(question->target);
    if (problem)
        return deny(reason, problem);

    bool signs = grant->credential.kind == CREDENTIAL_SIGV4;
    bool any_type = signs && aws_may_read_form(headers_find(question->headers, "Content-Type"));
    CLEANUP(arguments_free) struct arguments arguments;
    arguments_parse(&arguments, question, any_type);

    if (!check_headers(question->headers, reason))
        return denied;
    if (!check_query(&arguments.query, reason))
        return denied;

    /* A signature covers the body, so this holds nothing that would otherwise stream. */
    if (signs && body_is_missing(question))
        return undecided;
    return decide_by_rules(grant, question, &arguments, reason);
}

/* Step 4. */
static bool check_copy(const struct grant *grant, const char *host, const char *value,
                       struct error *reason)
{
    if (value == header_repeated)
        return fail(reason, "it is given twice");

    struct copy_source source = {0};
    const char *problem = aws_copy_source(value, host, grant->server.host, &source);
    CLEANUP(buffer_free) struct buffer target = source.target;
    if (problem)
        return fail(reason, "%s", problem);

    struct question read = {.method = "GET", .target = target.data, .host = host};
    struct decision decision = decide_alone(grant, &read, reason);
    if (decision.verdict != VERDICT_READ)
        return fail(reason, "no read rule allows GET %.300s", target.data);
    if (source.needs_named_bucket && rule_path(decision.rule)[1] == '*')
        return fail(reason, "at this host, a read rule must begin with the bucket's name");
    return true;
}

struct decision decide_request(const struct grant *grant, const struct question *question,
                               struct error *reason)
{
    struct decision decision = decide_alone(grant, question, reason);
    if (decision.verdict == VERDICT_DENY || decision.verdict == VERDICT_NEEDS_BODY)
        return decision;

    const char *source = aws_copy_header(question->headers);
    if (!source)
        return decision;
    if (!check_copy(grant, question->host, source, reason)) {
        error_set(reason, false, "the source of the copy is refused: %s", reason->text);
        return denied;
    }
    decision.also_reads = true;
    return decision;
}

bool decide_must_search_body(const struct question *question, const struct decision *decision)
{
    if (!question->has_body || body_type_of(question->headers).kind == BODY_KIND_OPAQUE)
        return false;

    /* Frameworks let only a POST choose its method, but a read must be beyond doubt. */
    return strcmp(question->method, "POST") == 0 || decision->verdict == VERDICT_READ;
}

const char *decide_dry_run(const struct question *question, const struct decision *decision)
{
    if (!decision->dry_run)
        return "the rule names no dry-run form";
    if (question->body->size && strcmp(question->method, "DELETE") == 0)
        return "a DELETE with a body may be carried out in spite of the dry-run parameter";

    CLEANUP(free_text) char *name = xstrndup(decision->dry_run, strcspn(decision->dry_run, "="));
    CLEANUP(parameters_free) struct parameters query = {0};
    parameters_parse_query(&query, target_query(question->target));

    /* Searched as a form, a body of any type shows the name wherever it stands. */
    struct body_type any = {.kind = BODY_KIND_FORM};
    if (parameters_mention(&query, name) || body_names(&any, question->body, name))
        return "the request already sets the dry-run parameter, and its value might win";
    return NULL;
}

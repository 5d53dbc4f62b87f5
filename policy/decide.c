/*
 * A decision has four steps, any of which can deny the request:
 *
 *   1. Nothing in it may tell the server to take it for another request (override.h).
 *   2. A rule must match it, however a server reads it (match.h).
 *   3. At a GraphQL or MCP endpoint, what the body asks for decides (graphql.h, mcp.h).
 *   4. What it copies must be something that the task may read (aws.h).
 *
 * The grant has passed table_decode. All else comes from the guest.
 */
#include "policy/decide.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/aws.h"
#include "policy/graphql.h"
#include "policy/host.h"
#include "policy/match.h"
#include "policy/mcp.h"
#include "policy/override.h"

static const struct decision denied = {.verdict = VERDICT_DENY};
static const struct decision undecided = {.verdict = VERDICT_NEEDS_BODY};

static struct decision deny(struct error *reason, const char *text)
{
    error_set(reason, false, "%s", text);
    return denied;
}

static struct decision deny_for_lack_of_rule(struct error *reason, const char *text)
{
    struct decision decision = deny(reason, text);
    decision.grantable = true;
    return decision;
}

static bool body_is_missing(const struct question *question)
{
    return question->has_body && !question->body;
}

static struct decision decide_graphql(const struct question *question, const char *rule)
{
    enum verdict verdict = graphql_request_reads(question) ? VERDICT_READ : VERDICT_WRITE;
    return (struct decision){.verdict = verdict, .rule = rule};
}

static bool is_unsearchable_form(const struct arguments *arguments)
{
    return !arguments->type.plain && arguments->type.kind != BODY_KIND_JSON &&
           headers_find(arguments->headers, "Content-Type");
}

static struct decision decide_by_rules(const struct grant *grant, const struct question *question,
                                       const struct arguments *arguments, struct error *reason)
{
    struct match match = match_request(grant, question, arguments);
    switch (match.result) {
    case MATCH_FOUND:
        break;
    case MATCH_NEEDS_BODY:
        return undecided;
    case MATCH_NONE:
        if (question->websocket)
            return deny_for_lack_of_rule(reason, "no `websocket` rule matches");
        /* Guard: request-rules */
        return deny_for_lack_of_rule(reason, "no rule matches");
    case MATCH_UNNAMED_OPERATION:
        return deny_for_lack_of_rule(reason, "it names an AWS operation in Action, Operation or "
                                             "X-Amz-Target, and no rule names that operation");
    case MATCH_OTHER_READING:
        return deny(reason, "a server may read this path as another, which no rule matches");
    case MATCH_ROUND_MCP:
        return deny(reason, "this could reach the `mcp` path without being judged as MCP");
    case MATCH_ROUND_GRAPHQL:
        return deny(reason, "a WebSocket at the `graphql` path could carry mutations unseen");
    }

    if ((match.role == ROLE_MCP || match.role == ROLE_GRAPHQL) && body_is_missing(question))
        return undecided;
    if (match.role == ROLE_MCP)
        return mcp_decide(&grant->mcp, question, reason);
    if (match.role == ROLE_GRAPHQL)
        return decide_graphql(question, match.rule);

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

    if (!override_check_headers(question->headers, reason))
        return denied;
    if (!override_check_query(&arguments.query, reason))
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

    struct endpoint granted;
    if (!endpoint_parse(grant->endpoint, false, &granted, reason))
        return false;

    struct copy_source source = {0};
    const char *problem = aws_copy_source(value, host, granted.host, &source);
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

static bool rules_name_header(const struct grant_rules *rules, const char *name)
{
    struct condition condition;
    for (size_t i = 0; i < rules->count; i++) {
        const char *rest = rule_conditions(rules->items[i].text);
        while (rule_next_condition(&rest, &condition))
            if (condition.place == CONDITION_HEADER && header_name_resembles(name, condition.name))
                return true;
    }
    return false;
}

/* Some servers merge trailers into the headers, although RFC 9110 §6.5.1 forbids it. */
bool decide_allows_trailer(const struct grant *grant, const char *name)
{
    static const char *const headers_only[] = {
        "Host",          "Content-Length", "Content-Type", "Content-Encoding", "Transfer-Encoding",
        "Authorization", "Cookie",         "X-Amz-Target", "Accept-Encoding",
    };
    for (size_t i = 0; i < ARRAY_COUNT(headers_only); i++)
        if (header_name_resembles(name, headers_only[i]))
            return false;

    struct header trailer = {name, ""};
    struct headers alone = {&trailer, 1};
    struct error unused;
    return override_check_headers(alone, &unused) && !aws_copy_header(alone) &&
           !rules_name_header(&grant->read, name) && !rules_name_header(&grant->write, name);
}

/*
 * The body goes to the server as it is, so this must read it just as the server will. It denies
 * whatever JSON parsers disagree on: a repeated member, and a member that some would take for
 * another, as Go's takes "Name" or "paramſ" for "name" and "params".
 */
#include "policy/mcp.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "policy/fields.h"
#include "policy/parameters.h"
#include "policy/target.h"

#define BODY_MAX (4 * MIB) /* parsed JSON takes many times the room of its text */

#define CALL_METHOD "tools/call"

/* None of these runs a tool, or reads a resource or a prompt. */
static const char *const housekeeping[] = {
    "initialize",
    "server/discover",
    "ping",
    "tools/list",
    "logging/setLevel",
    "subscriptions/listen",
    "notifications/initialized",
    "notifications/cancelled",
    "notifications/progress",
    "notifications/roots/list_changed",
    /* They follow up a call that was allowed, by an id that its answer gave. */
    "tasks/get",
    "tasks/result",
    "tasks/update",
    "tasks/cancel",
};

/* JSON-RPC 2.0 §4 and §5 */
static const char *const members[] = {"jsonrpc", "id", "method", "params", "result", "error"};

static bool is_among(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(word, words[i]) == 0)
            return true;
    return false;
}

/* None of the characters means anything to fnmatch. */
static bool is_tool_name(const char *text, const char *others)
{
    size_t size = 0;
    for (; text[size]; size++)
        if (!isalnum((unsigned char)text[size]) && !strchr("_-./:", text[size]) &&
            !strchr(others, text[size]))
            return false;
    return size > 0 && size <= TOOL_NAME_MAX;
}

bool mcp_check_pattern(const char *pattern, struct error *error)
{
    if (!is_tool_name(pattern, "*"))
        return fail(error,
                    "'%.200s' is not a tool's name: 1 to %d letters, digits and _ - . / :, with * "
                    "for any run of them",
                    pattern, TOOL_NAME_MAX);
    return true;
}

static const char *find_pattern(const struct strings *patterns, const char *name, int flags)
{
    for (size_t i = 0; i < patterns->count; i++)
        if (fnmatch(patterns->items[i], name, flags) == 0)
            return patterns->items[i];
    return NULL;
}

const char *mcp_find_pattern(const struct strings *patterns, const char *name)
{
    return find_pattern(patterns, name, 0);
}

/* Proxies may route by these headers, and servers are to take them for the body's word. */
static bool header_agrees(struct headers headers, const char *name, const char *value)
{
    const char *given = headers_mention(headers, name);
    return !given || (value && strcmp(given, value) == 0);
}

/* Parsers that fold case may fold letters beyond ASCII too, and ignore "_" and "-". */
static bool might_be_taken_for_name(const char *key)
{
    const char *wanted = "name";
    bool alike = true;
    for (const char *at = key; *at; at++) {
        if (!isascii((unsigned char)*at))
            return true;
        if (*at == '_' || *at == '-')
            continue;

        if (tolower((unsigned char)*at) == *wanted)
            wanted++;
        else
            alike = false;
    }
    return alike && !*wanted;
}

static const char *find_tool(json_t *params)
{
    const char *key;
    json_t *unused;
    json_object_foreach (params, key, unused)
        if (strcmp(key, "name") != 0 && might_be_taken_for_name(key))
            return NULL;

    const char *tool = json_get_text(params, "name");
    return tool && is_tool_name(tool, "") ? tool : NULL;
}

/* Each of the judges below fills in the decision, or is false and says why. */

static bool judge_call(const struct grant_mcp *mcp, json_t *params, struct headers headers,
                       struct decision *decision, struct error *reason)
{
    const char *tool = find_tool(params);
    if (!tool)
        return fail(reason, "the MCP call does not name one tool plainly");
    if (!header_agrees(headers, "Mcp-Name", tool))
        return fail(reason, "Mcp-Name is not the tool that the body calls");
    snprintf(decision->tool, sizeof decision->tool, "%s", tool);

    const char *read = mcp_find_pattern(&mcp->read, tool);
    const char *write = mcp_find_pattern(&mcp->write, tool);
    /* Guard: tool-names */
    if (!read && !write) {
        decision->grantable = true;
        return fail(reason, "no `mcp` rule names the tool %s", tool);
    }

    /* As with paths, what a server that folds case would take for a write is one. */
    if (!write)
        write = find_pattern(&mcp->write, tool, FNM_CASEFOLD);
    decision->verdict = write ? VERDICT_WRITE : VERDICT_READ;
    decision->rule = write ? write : read;
    return true;
}

static bool judge_message(const struct grant_mcp *mcp, json_t *message, struct headers headers,
                          struct decision *decision, struct error *reason)
{
    const char *key;
    json_t *unused;
    json_object_foreach (message, key, unused)
        if (!is_among(key, members, ARRAY_COUNT(members)))
            return fail(reason, "the MCP message has a member that JSON-RPC does not define");

    const char *method = json_get_text(message, "method");
    bool answers = json_object_get(message, "result") || json_object_get(message, "error");
    if (answers ? json_object_get(message, "method") != NULL : !method)
        return fail(reason, "the MCP message is not one request or one answer");
    if (!header_agrees(headers, "Mcp-Method", method))
        return fail(reason, "Mcp-Method is not the method that the body has");

    if (method && strcmp(method, CALL_METHOD) == 0)
        return judge_call(mcp, json_object_get(message, "params"), headers, decision, reason);

    /* An answer is to a question of the server's own. */
    if (!answers && !is_among(method, housekeeping, ARRAY_COUNT(housekeeping)))
        return fail(reason, "`mcp` allows only calls of tools and housekeeping, and not %s",
                    is_tool_name(method, "") ? method : "this method");
    *decision = (struct decision){.verdict = VERDICT_READ, .rule = mcp->path};
    return true;
}

static bool judge_batch(const struct grant_mcp *mcp, json_t *batch, struct headers headers,
                        struct decision *decision, struct error *reason)
{
    for (size_t i = 0; i < json_array_size(batch); i++) {
        if (!judge_message(mcp, json_array_get(batch, i), headers, decision, reason))
            return false;
        if (decision->verdict == VERDICT_WRITE)
            return fail(reason, "the tool %s needs approval, so it cannot be called in a batch",
                        decision->tool);
    }

    *decision = (struct decision){.verdict = VERDICT_READ, .rule = mcp->path};
    return true;
}

static bool judge_post(const struct grant_mcp *mcp, const struct question *question,
                       struct decision *decision, struct error *reason)
{
    const char *type = headers_find(question->headers, "Content-Type");
    const struct buffer *body = question->body;
    if (!body || !body->size || !content_type_is(type, "application/json") ||
        !body_type_of(question->headers).plain)
        return fail(reason, "an MCP message must be application/json, and not compressed");
    if (body->size > BODY_MAX)
        return fail(reason, "an MCP message may have at most %llu MiB", BODY_MAX / MIB);

    size_t flags = JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
    json_auto_t *json = json_loadb(body->data, body->size, flags, NULL);
    if (!json)
        return fail(reason, "the MCP message is not JSON, or repeats a member");

    if (json_array_size(json) > 0)
        return judge_batch(mcp, json, question->headers, decision, reason);
    return judge_message(mcp, json, question->headers, decision, reason);
}

/* Some servers take a JSON-RPC message from the query. */
static bool query_could_carry_message(const char *target)
{
    CLEANUP(parameters_free) struct parameters query = {0};
    parameters_parse_query(&query, target_query(target));
    return parameters_mention(&query, "method") || parameters_mention(&query, "params");
}

static bool judge_request(const struct grant_mcp *mcp, const struct question *question,
                          struct decision *decision, struct error *reason)
{
    const char *method = question->method;
    if (query_could_carry_message(question->target))
        return fail(reason, "the query could take the place of the MCP message");
    if (strcmp(method, "POST") == 0)
        return judge_post(mcp, question, decision, reason);

    /* GET listens for the server's messages, and DELETE ends the task's own session. */
    bool empty = !question->body || !question->body->size;
    if ((strcmp(method, "GET") != 0 && strcmp(method, "DELETE") != 0) || !empty ||
        headers_mention(question->headers, "Mcp-Method"))
        return fail(reason, "the `mcp` path takes POST, and GET and DELETE with no message");

    *decision = (struct decision){.verdict = VERDICT_READ, .rule = mcp->path};
    decision->ends_session = strcmp(method, "DELETE") == 0;
    return true;
}

struct decision mcp_decide(const struct grant_mcp *mcp, const struct question *question,
                           struct error *reason)
{
    struct decision decision = {0};
    if (!judge_request(mcp, question, &decision, reason)) {
        decision.verdict = VERDICT_DENY;
        decision.rule = NULL;
    }
    return decision;
}

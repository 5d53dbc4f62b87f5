#include "policy/advice.h"

#include <string.h>

#include "base/alloc.h"
#include "policy/aws.h"

static bool ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text), ending_length = strlen(ending);
    return length >= ending_length && strcmp(text + length - ending_length, ending) == 0;
}

static enum rule_kind guess_kind(const struct question *question, bool names_operation)
{
    const char *method = question->method;
    if (question->websocket)
        return RULE_WEBSOCKET;

    /* An operation that comes by GET can change anything. */
    if (names_operation)
        return RULE_WRITE;
    if (strcmp(method, "POST") == 0 && ends_with(question->target, "/git-upload-pack"))
        return RULE_READ;
    if (!strcmp(method, "GET") || !strcmp(method, "HEAD") || !strcmp(method, "OPTIONS"))
        return RULE_READ;
    return RULE_WRITE;
}

/*
 * git first asks for the references, by the same path whether it fetches or pushes, and then sends
 * a POST (gitprotocol-http(5)). So the advice names the service, and has both requests. Returns
 * NULL for any other request.
 */
static char *advise_on_git(const struct grant *grant, const struct question *question,
                           const char *path)
{
    static const char refs[] = "/info/refs";
    const char *query = question->target + strcspn(question->target, "?");
    bool fetches = strcmp(query, "?service=git-upload-pack") == 0;
    bool pushes = strcmp(query, "?service=git-receive-pack") == 0;
    if (strcmp(question->method, "GET") != 0 || !ends_with(path, refs) || !(fetches || pushes))
        return NULL;

    int length = (int)(strlen(path) - strlen(refs));
    CLEANUP(free_text) char *get = xasprintf("GET %s%s", path, query);
    CLEANUP(free_text) char *post = xasprintf("POST %.*s/%s", length, path, strchr(query, '=') + 1);
    struct error unused;
    if (!rule_check(get, RULE_READ, &unused))
        return NULL;

    if (fetches)
        return xasprintf("  grants:\n    %s:\n      read: [\"%s\", \"%s\"]", grant->name, get,
                         post);
    return xasprintf("  grants:\n    %s:\n      read: [\"%s\"]\n      write: [\"%s\"]", grant->name,
                     get, post);
}

char *advice_for_request(const struct grant *grant, const struct question *question)
{
    static const char *const keys[] = {
        [RULE_READ] = "read",
        [RULE_WRITE] = "write",
        [RULE_WEBSOCKET] = "websocket",
    };

    CLEANUP(buffer_free) struct buffer rule = {0};
    if (!question->websocket)
        buffer_printf(&rule, "%s ", question->method);
    /* A star that the task chose must not become a wildcard in the operator's spec. */
    percent_encode(&rule, question->target, strcspn(question->target, "?"), "/%@:+,=;!$&()");

    if (!question->websocket) {
        char *for_git = advise_on_git(grant, question, rule.data + strlen(question->method) + 1);
        if (for_git)
            return for_git;
    }

    size_t plain_size = rule.size;
    if (grant->credential.kind == CREDENTIAL_SIGV4) {
        CLEANUP(arguments_free) struct arguments arguments;
        arguments_parse(&arguments, question, false);
        aws_describe_operation(&rule, &arguments);
    }
    bool names_operation = rule.size > plain_size;

    enum rule_kind kind = guess_kind(question, names_operation);
    struct error unused;
    if (!rule_check(rule.data, kind, &unused))
        return NULL;

    bool may_read = kind == RULE_WRITE && (names_operation || !strcmp(question->method, "POST"));
    return xasprintf("  grants:\n    %s:\n      %s: [\"%s\"]%s", grant->name, keys[kind], rule.data,
                     may_read ? "  # or `read`, if it changes nothing" : "");
}

char *advice_for_endpoint(const struct endpoint *endpoint)
{
    static const char start[] = "  grants:\n    NAME:\n";
    if (endpoint->port != 0 && endpoint->port != 80 && endpoint->port != 443)
        return xasprintf("%s      tcp: %s:%u", start, endpoint->host, endpoint->port);

    const char *scheme = endpoint->port == 80 ? "http" : "https";
    return xasprintf("%s      url: %s://%s\n      read: [\"GET /**\"]", start, scheme,
                     endpoint->host);
}

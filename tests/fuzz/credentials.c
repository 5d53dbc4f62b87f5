/* What a task says to an MCP server, and what servers say that the broker keeps. */
#include <ctype.h>
#include <stdlib.h>

#include "base/json.h"
#include "net/broker/credential/cookies.h"
#include "net/broker/credential/oauth.h"
#include "policy/mcp.h"
#include "tests/fuzz/fuzz.h"

/* Reads a member as the most careless server would: the last one, in any case of letters. */
static json_t *loosely_get(json_t *object, const char *name)
{
    const char *key;
    json_t *value, *found = NULL;
    json_object_foreach (object, key, value)
        if (strcasecmp(key, name) == 0)
            found = value;
    return found;
}

static void require_allowed(json_t *message, const struct decision *decision)
{
    const char *method = json_string_value(loosely_get(message, "method"));
    if (!method || strcasecmp(method, "tools/call") != 0) {
        REQUIRE(!method || (!strcasestr(method, "resources") && !strcasestr(method, "prompts")));
        return;
    }

    const char *tool = json_string_value(loosely_get(loosely_get(message, "params"), "name"));
    REQUIRE(tool);
    if (decision->verdict == VERDICT_WRITE)
        REQUIRE(strcmp(tool, decision->tool) == 0);
    else
        REQUIRE(strncmp(tool, "get_", 4) == 0 && strcasecmp(tool, "get_rid") != 0);
}

/* The body of a POST. */
void fuzz_mcp(struct input input)
{
    const struct grant_mcp mcp = {"/mcp", .read = {(const char *[]){"get_*", NULL}, 1},
                                  .write = {(const char *[]){"get_rid", "create", NULL}, 2}};
    const struct header type = {"Content-Type", "application/json"};
    struct buffer body = {(char *)input.data, input.size, 0};
    struct question question = {"POST", "/mcp", {&type, 1}, .has_body = true, .body = &body};

    struct decision decision = mcp_decide(&mcp, &question, &(struct error){""});
    if (decision.verdict == VERDICT_DENY)
        return;

    json_auto_t *json =
        json_loadb(input.data, input.size, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    REQUIRE(json && decision.rule);
    require_allowed(json, &decision);
    for (size_t i = 0; i < json_array_size(json); i++)
        require_allowed(json_array_get(json, i), &decision);
}

/* A target, the task's own Cookie, and then a Set-Cookie on each line, all from a.api.test. */
void fuzz_cookies(struct input input)
{
    char *target = input_line(&input), *own = input_line(&input);
    struct cookie_place place = {"a.api.test", target, 1000000000};
    CLEANUP(jar_free) struct jar jar = {0};
    while (input.size) {
        char *line = input_line(&input);
        struct cookie cookie;
        if (http_is_text(line, strlen(line)) && cookie_parse(&cookie, line, &place))
            jar_store(&jar, &cookie, place.now);
        free(line);
    }

    struct head head = {0};
    CLEANUP(buffer_free) struct buffer value = {0};
    if (http_is_text(own, strlen(own)))
        head_add(&head, "Cookie", own);
    if (jar_write_header(&jar, &place, &head, &value))
        REQUIRE(http_is_text(value.data, value.size));

    place.host = "a.api.test.other";
    REQUIRE(!jar_write_header(&jar, &place, &head, &value));
    free(target);
    free(own);
}

/* A token endpoint's answer. */
void fuzz_token(struct input input)
{
    CLEANUP(token_wipe) struct token token = {0};
    struct error error;
    if (!token_parse(&token, "200", (struct piece){input.data, input.size}, &error)) {
        REQUIRE(strlen(error.text) < 64 && !token.access_token);
        return;
    }

    REQUIRE(*token.access_token && token.lifetime >= 0);
    for (const char *at = token.access_token; *at; at++)
        REQUIRE(isprint((unsigned char)*at));
}

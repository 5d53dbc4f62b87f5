/* Tells GraphQL queries from everything else. */
#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "policy/decide.h"
#include "policy/target.h"

#define DEPTH_MAX 256
/* Parsed JSON takes many times the room of its text. */
#define BODY_MAX (1 * MIB)

static bool is_name(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

/* Each returns what follows the token, or NULL if lexers might disagree on where it ends. */

static const char *skip_comment(const char *at)
{
    for (; *at && *at != '\n'; at++) {
        bool lone_return = *at == '\r' && at[1] != '\n';
        bool unicode_break = !strncmp(at, "\u2028", 3) || !strncmp(at, "\u2029", 3);
        if (lone_return || unicode_break)
            return NULL;
    }
    return at;
}

static const char *skip_string(const char *at)
{
    /* To a lexer that knows no block strings, a plain one is three strings in a row. */
    if (strncmp(at, "\"\"\"", 3) == 0) {
        at += 3 + strcspn(at + 3, "\"\\");
        return strncmp(at, "\"\"\"", 3) == 0 ? at + 3 : NULL;
    }
    for (at++; *at != '"'; at++) {
        at += *at == '\\';
        if (!*at || *at == '\n' || *at == '\r')
            return NULL;
    }
    return at + 1;
}

static const char *skip_token(const char *at)
{
    if (*at == '"')
        return skip_string(at);
    if (!is_name(*at))
        return strchr("!$&().:=@[]{|}+-", *at) ? at + 1 : NULL;
    while (is_name(*at))
        at++;
    return at;
}

static bool is_word(const char *at, const char *word)
{
    return strncmp(at, word, strlen(word)) == 0 && !is_name(at[strlen(word)]);
}

bool graphql_document_reads(const char *text, size_t size)
{
    char closers[DEPTH_MAX];
    size_t depth = 0;
    bool between_definitions = true, has_query = false;
    const char *at = text;
    while (at && *(at += strspn(at, " \t\r\n,"))) {
        if (*at == '#') {
            at = skip_comment(at);
            continue;
        }
        bool query = *at == '{' || is_word(at, "query");
        if (between_definitions && !query && !is_word(at, "fragment"))
            return false;
        if (!depth && (is_word(at, "mutation") || is_word(at, "subscription")))
            return false;
        has_query |= between_definitions && query;
        if (strchr("{([", *at)) {
            if (depth == DEPTH_MAX)
                return false;
            closers[depth++] = (char)(*at == '{' ? '}' : *at == '(' ? ')' : ']');
        } else if (strchr("})]", *at) && (!depth || closers[--depth] != *at)) {
            return false;
        }
        between_definitions = !depth && *at == '}';
        at = skip_token(at);
    }
    return at == text + size && between_definitions && has_query;
}

/* Any other member might name a stored operation, or be "query" to a server that folds case. */
static bool operation_reads(json_t *operation)
{
    const char *name;
    json_t *value;
    json_object_foreach (operation, name, value) {
        bool empty = json_is_null(value) || (json_is_object(value) && !json_object_size(value));
        if (strcmp(name, "query") != 0 && strcmp(name, "variables") != 0 &&
            strcmp(name, "operationName") != 0 && !(strcmp(name, "extensions") == 0 && empty))
            return false;
    }
    value = json_object_get(operation, "query");
    return json_is_string(value) &&
           graphql_document_reads(json_string_value(value), json_string_length(value));
}

static bool json_reads(const struct buffer *body)
{
    json_auto_t *json =
        json_loadb(body->data, body->size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    bool reads = json_array_size(json) > 0 || operation_reads(json);
    for (size_t i = 0; i < json_array_size(json); i++)
        reads &= operation_reads(json_array_get(json, i));
    return reads;
}

static bool query_reads(const char *query)
{
    json_auto_t *operation = json_object();
    bool clear = !strchr(query, ';');
    for (struct parameter parameter = {0}; query_next(&query, "&", &parameter);) {
        const char *name = parameter.name.data;
        clear = clear && strlen(name) == parameter.name.size && !json_object_get(operation, name) &&
                json_object_set_new(operation, name,
                                    json_stringn(parameter.value.data, parameter.value.size)) == 0;
    }
    return clear && operation_reads(operation);
}

static bool is_type(const char *content_type, const char *type)
{
    if (!content_type || strncasecmp(content_type, type, strlen(type)) != 0)
        return false;
    const char *rest = content_type + strlen(type);
    return !*rest || (*rest == ';' && !strcasecmp(rest + strspn(rest, "; "), "charset=utf-8"));
}

bool graphql_request_reads(const char *method, const char *query, const char *content_type,
                           const struct buffer *body)
{
    if (strcmp(method, "GET") == 0)
        return !body->size && query_reads(query);
    /* Many servers let the URL's parameters override the body's. */
    if (*query || !body->size || body->size > BODY_MAX)
        return false;
    if (is_type(content_type, "application/graphql"))
        return graphql_document_reads(body->data, body->size);
    return is_type(content_type, "application/json") && json_reads(body);
}

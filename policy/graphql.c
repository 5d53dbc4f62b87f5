/*
 * A document is not parsed, only split into tokens. That is enough to find the keyword at the start
 * of each definition, provided that this code and the server agree on where comments, strings and
 * brackets end. Wherever lexers are known to differ, the document is taken for a write.
 */
#include "policy/graphql.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "base/text.h"
#include "policy/fields.h"
#include "policy/parameters.h"
#include "policy/target.h"

#define DEPTH_MAX 256
#define BODY_MAX  (1 * MIB) /* parsed JSON takes many times the room of its text */

struct document {
    char closers[DEPTH_MAX]; /* of the brackets that are open */
    size_t depth;
    bool in_definition;
    bool has_query;
};

static bool is_name_letter(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static bool is_word(const char *at, const char *word)
{
    return text_starts_with(at, word) && !is_name_letter(at[strlen(word)]);
}

/* Each skip returns what follows the token, or NULL if lexers might disagree on where it ends. */

static const char *skip_comment(const char *at)
{
    for (; *at && *at != '\n'; at++) {
        bool lone_return = *at == '\r' && at[1] != '\n';
        if (lone_return || text_starts_with(at, "\u2028") || text_starts_with(at, "\u2029"))
            return NULL;
    }
    return at;
}

/* To a lexer that knows no block strings, one with no quote or escape is three strings in a row. */
static const char *skip_block_string(const char *at)
{
    at += 3;
    at += strcspn(at, "\"\\");
    return text_starts_with(at, "\"\"\"") ? at + 3 : NULL;
}

static const char *skip_string(const char *at)
{
    for (at++; *at != '"'; at++) {
        if (*at == '\\')
            at++;
        if (!*at || *at == '\n' || *at == '\r')
            return NULL;
    }
    return at + 1;
}

static const char *skip_token(const char *at)
{
    if (*at == '#')
        return skip_comment(at);
    if (text_starts_with(at, "\"\"\""))
        return skip_block_string(at);
    if (*at == '"')
        return skip_string(at);
    if (!is_name_letter(*at))
        return strchr("!$&().:=@[]{|}+-", *at) ? at + 1 : NULL;

    while (is_name_letter(*at))
        at++;
    return at;
}

/* False if the brackets do not pair. */
static bool follow_brackets(struct document *document, char token)
{
    static const char openers[] = "{([", closers[] = "})]";

    const char *opener = strchr(openers, token);
    if (opener) {
        if (document->depth == DEPTH_MAX)
            return false;
        document->closers[document->depth++] = closers[opener - openers];
    } else if (strchr(closers, token)) {
        if (!document->depth || document->closers[document->depth - 1] != token)
            return false;
        document->depth--;
    }
    return true;
}

/* False if the token shows that the document is more than queries and fragments. */
static bool take_token(struct document *document, const char *token)
{
    if (!document->in_definition) {
        if (*token == '{' || is_word(token, "query"))
            document->has_query = true;
        else if (!is_word(token, "fragment"))
            return false;
    }
    if (!document->depth && (is_word(token, "mutation") || is_word(token, "subscription")))
        return false;

    if (!follow_brackets(document, *token))
        return false;
    document->in_definition = document->depth || *token != '}';
    return true;
}

bool graphql_document_reads(const char *text, size_t size)
{
    static const char ignored[] = " \t\r\n,";
    struct document document = {0};

    const char *at = text + strspn(text, ignored);
    while (*at) {
        if (*at != '#' && !take_token(&document, at))
            return false;
        at = skip_token(at);
        if (!at)
            return false;
        at += strspn(at, ignored);
    }
    return at == text + size && !document.in_definition && document.has_query;
}

/* Apollo's clients say which library they are. Any other extension might name a stored operation.
 */
static bool extensions_are_harmless(const json_t *extensions)
{
    if (json_is_null(extensions))
        return true;

    size_t known = json_object_get(extensions, "clientLibrary") ? 1 : 0;
    return json_is_object(extensions) && json_object_size(extensions) == known;
}

/* Any other member might name a stored operation, or be "query" to a server that folds case. */
static bool member_is_harmless(const char *name, const json_t *value)
{
    if (strcmp(name, "extensions") == 0)
        return extensions_are_harmless(value);
    return !strcmp(name, "query") || !strcmp(name, "variables") || !strcmp(name, "operationName");
}

static bool operation_reads(json_t *operation)
{
    const char *name;
    json_t *value;
    json_object_foreach (operation, name, value)
        if (!member_is_harmless(name, value))
            return false;

    const json_t *query = json_object_get(operation, "query");
    return json_is_string(query) &&
           graphql_document_reads(json_string_value(query), json_string_length(query));
}

static json_t *parse_json(const char *text, size_t size)
{
    return json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
}

static bool json_reads(const struct buffer *body)
{
    json_auto_t *json = parse_json(body->data, body->size);
    if (!json_array_size(json))
        return operation_reads(json);

    for (size_t i = 0; i < json_array_size(json); i++)
        if (!operation_reads(json_array_get(json, i)))
            return false;
    return true;
}

static bool query_reads(const char *query)
{
    if (strchr(query, ';'))
        return false;
    CLEANUP(parameters_free) struct parameters list = {0};
    parameters_parse_query(&list, query);

    json_auto_t *operation = json_object();
    for (size_t i = 0; i < list.count; i++) {
        const struct parameter *pair = &list.items[i];
        if (strlen(pair->name) != pair->name_size || json_object_get(operation, pair->name))
            return false;

        json_t *value = strcmp(pair->name, "extensions") == 0
                            ? parse_json(pair->value, pair->value_size)
                            : json_stringn(pair->value, pair->value_size);
        if (json_object_set_new(operation, pair->name, value) != 0)
            return false;
    }
    return operation_reads(operation);
}

bool graphql_request_reads(const struct question *question)
{
    const char *query = target_query(question->target);
    const struct buffer *body = question->body;
    bool empty = !body || !body->size;

    if (!body_type_of(question->headers).plain)
        return false;
    if (strcmp(question->method, "GET") == 0)
        return empty && query_reads(query);

    /* Many servers let the URL's parameters override the body's. */
    if (*query || empty || body->size > BODY_MAX)
        return false;

    const char *type = headers_find(question->headers, "Content-Type");
    if (content_type_is(type, "application/graphql"))
        return graphql_document_reads(body->data, body->size);
    return content_type_is(type, "application/json") && json_reads(body);
}

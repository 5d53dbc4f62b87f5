/*
 * libyaml turns the text into events, and this builds the tree from them. The text may be a
 * stranger's. Its size is bounded by the caller and its depth here, and with aliases refused, the
 * tree is no larger than the text.
 */
#include "policy/spec/document.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <yaml.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/spec/text.h"

#define DEPTH_MAX 16

struct parser {
    yaml_parser_t yaml;
    yaml_event_t event; /* the current one */
    struct buffer text;
    struct place *where;
    struct error *error;
};

static struct place place_of(yaml_mark_t mark)
{
    return (struct place){(unsigned)mark.line + 1, (unsigned)mark.column + 1};
}

/* What to do about libyaml's commonest complaints, by a part of their text. */
static const char *advice_for(const char *problem)
{
    static const struct {
        const char *complaint, *advice;
    } known[] = {
        {"tab character", "indent with spaces"},
        {"cannot start any token", "indent with spaces, not tabs, and quote a value that starts "
                                   "with a symbol"},
        {"mapping values are not allowed", "check the indentation and the space after each colon "
                                           "above, and quote a value that holds \": \""},
        {"expected ':'", "write KEY: VALUE, with a space after the colon"},
        {"expected ','", "close the bracket, and quote a value that holds any of , [ ] { }"},
        {"expected key", "check the indentation and the quotes"},
        {"escape", "double each backslash, or use single quotes"},
        {"alphabetic or numeric", "quote a value that starts with * or &"},
        {"end of stream", "close the quote"},
    };

    for (size_t i = 0; i < ARRAY_COUNT(known); i++) {
        if (strstr(problem, known[i].complaint))
            return known[i].advice;
    }
    return "a spec is YAML or JSON";
}

static bool report_syntax(struct parser *parser)
{
    const yaml_parser_t *yaml = &parser->yaml;
    const char *problem = yaml->problem ?: "out of memory";

    if (yaml->error == YAML_READER_ERROR) {
        *parser->where = spec_text_place(&parser->text, yaml->problem_offset);
        if (text_is_utf8(parser->text.data, parser->text.size))
            return fail(parser->error, "a control character: remove it, or write it as an escape "
                                       "inside double quotes");
        return fail(parser->error, "this is not UTF-8: save the spec as UTF-8");
    }

    *parser->where = place_of(yaml->problem_mark);
    if (spec_text_find_stray(&parser->text, parser->where, parser->error))
        return false;

    /* A quote or bracket that was left open is noticed only lines later. */
    if (yaml->context && yaml->context_mark.line != yaml->problem_mark.line)
        return fail(parser->error, "%s, %s from line %u: %s", problem, yaml->context,
                    place_of(yaml->context_mark).line, advice_for(problem));
    return fail(parser->error, "%s: %s", problem, advice_for(problem));
}

static bool advance(struct parser *parser)
{
    yaml_event_delete(&parser->event);
    if (!yaml_parser_parse(&parser->yaml, &parser->event))
        return report_syntax(parser);

    *parser->where = place_of(parser->event.start_mark);
    return true;
}

static bool refuse_anchor(struct error *error)
{
    return fail(error, "anchors and aliases are not allowed: write the value out, or quote text "
                       "that starts with & or *");
}

static bool check_properties(const void *anchor, const void *tag, struct error *error)
{
    if (anchor)
        return refuse_anchor(error);
    if (tag)
        return fail(error, "tags are not allowed: remove it, or quote text that starts with !");
    return true;
}

static bool starts_or_ends_with(const char *text, const char *mark)
{
    size_t size = strlen(text);
    size_t length = strlen(mark);

    if (size < length)
        return false;
    return memcmp(text, mark, length) == 0 || memcmp(text + size - length, mark, length) == 0;
}

/* Word processors and web pages put these in, and YAML would take them as part of the value. */
static bool check_for_lookalikes(const char *text, struct error *error)
{
    static const struct {
        const char *mark, *name;
    } lookalikes[] = {
        {"\u00a0", "a no-break space"},       {"\u202f", "a no-break space"},
        {"\u3000", "a wide space"},           {"\u200b", "an invisible character"},
        {"\ufeff", "an invisible character"}, {"\u201c", "a curly quote"},
        {"\u2018", "a curly quote"},          {"\u201e", "a curly quote"},
    };

    for (size_t i = 0; i < ARRAY_COUNT(lookalikes); i++) {
        if (starts_or_ends_with(text, lookalikes[i].mark))
            return fail(error,
                        "\"%.80s\" starts or ends with %s: retype it, or put it in straight "
                        "quotes if that is meant",
                        text, lookalikes[i].name);
    }
    return true;
}

static bool parse_scalar(const yaml_event_t *event, struct node *node, struct error *error)
{
    node->text = xstrdup((const char *)event->data.scalar.value);
    node->plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;

    if (strlen(node->text) != event->data.scalar.length)
        return fail(error, "text cannot hold a NUL");
    if (!check_properties(event->data.scalar.anchor, event->data.scalar.tag, error))
        return false;
    if (node->plain && !check_for_lookalikes(node->text, error))
        return false;
    return true;
}

static bool check_keys(struct parser *parser, const struct node *mapping)
{
    json_auto_t *lines = json_object(); /* where each key was seen */

    for (size_t i = 0; i < mapping->count; i += 2) {
        const struct node *key = &mapping->children[i];

        *parser->where = key->place;
        if (key->kind != NODE_SCALAR)
            return fail(parser->error, "a key must be text: quote a value that holds { or [");

        const json_t *earlier = json_object_get(lines, key->text);
        if (earlier)
            return fail(parser->error, "\"%.80s\" is repeated from line %lld: keep one of them",
                        key->text, json_integer_value(earlier));
        json_object_set_new(lines, key->text, json_integer(key->place.line));
    }
    return true;
}

static bool parse_node(struct parser *parser, struct node *node, unsigned depth);

static bool parse_children(struct parser *parser, struct node *node, unsigned depth)
{
    if (depth == DEPTH_MAX)
        return fail(parser->error, "this is nested more deeply than any spec");

    size_t room = 0;
    while (advance(parser)) {
        yaml_event_type_t type = parser->event.type;
        if (type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT)
            return true;

        if (node->count == room) {
            room = 2 * room + 2;
            node->children = xreallocarray(node->children, room, sizeof *node->children);
        }

        struct node *child = &node->children[node->count++];
        if (!parse_node(parser, child, depth + 1))
            return false;
    }
    return false;
}

static bool parse_list(struct parser *parser, struct node *node, unsigned depth)
{
    const yaml_event_t *event = &parser->event;

    node->kind = NODE_LIST;
    if (!check_properties(event->data.sequence_start.anchor, event->data.sequence_start.tag,
                          parser->error))
        return false;
    return parse_children(parser, node, depth);
}

static bool parse_mapping(struct parser *parser, struct node *node, unsigned depth)
{
    const yaml_event_t *event = &parser->event;

    node->kind = NODE_MAPPING;
    if (!check_properties(event->data.mapping_start.anchor, event->data.mapping_start.tag,
                          parser->error))
        return false;
    if (!parse_children(parser, node, depth))
        return false;
    return check_keys(parser, node);
}

/* Reads the node that begins with the current event. Even on failure the node can be freed. */
static bool parse_node(struct parser *parser, struct node *node, unsigned depth)
{
    *node = (struct node){.place = *parser->where};

    switch (parser->event.type) {
    case YAML_SCALAR_EVENT:
        return parse_scalar(&parser->event, node, parser->error);
    case YAML_SEQUENCE_START_EVENT:
        return parse_list(parser, node, depth);
    case YAML_MAPPING_START_EVENT:
        return parse_mapping(parser, node, depth);
    default:
        /* Only an alias is left. */
        return refuse_anchor(parser->error);
    }
}

/* The marks round documents say nothing, and neither does the empty one that a stray "---" makes.
 */
static bool says_nothing(const yaml_event_t *event)
{
    if (event->type == YAML_SCALAR_EVENT)
        return event->data.scalar.length == 0;
    return event->type == YAML_STREAM_START_EVENT || event->type == YAML_DOCUMENT_START_EVENT ||
           event->type == YAML_DOCUMENT_END_EVENT;
}

/* Advances to the start of the next document's content, or to the end of the text. */
static bool find_content(struct parser *parser)
{
    do {
        if (!advance(parser))
            return false;
    } while (says_nothing(&parser->event));
    return true;
}

static bool parse_stream(struct parser *parser, struct node *root)
{
    if (!find_content(parser))
        return false;
    if (parser->event.type == YAML_STREAM_END_EVENT)
        return fail(parser->error, "the spec is empty: `cordon init PROGRAM` prints a starter");

    if (!parse_node(parser, root, 0))
        return false;

    if (!find_content(parser))
        return false;
    if (parser->event.type != YAML_STREAM_END_EVENT)
        return fail(parser->error, "a second document: a spec file holds only one");
    return true;
}

static bool parse_text(struct parser *parser, struct node *root)
{
    if (!yaml_parser_initialize(&parser->yaml))
        return fail(parser->error, "out of memory");
    yaml_parser_set_encoding(&parser->yaml, YAML_UTF8_ENCODING);
    yaml_parser_set_input_string(&parser->yaml, (unsigned char *)parser->text.data,
                                 parser->text.size);

    bool parsed = parse_stream(parser, root);

    yaml_event_delete(&parser->event);
    yaml_parser_delete(&parser->yaml);
    return parsed;
}

bool document_parse(const void *text, size_t size, struct node *root, struct place *where,
                    struct error *error)
{
    struct parser parser = {.where = where, .error = error};
    bool parsed = false;

    *root = (struct node){0};
    if (spec_text_prepare(text, size, &parser.text, where, error))
        parsed = parse_text(&parser, root);

    buffer_free(&parser.text);
    if (!parsed)
        node_free(root);
    return parsed;
}

void node_free(struct node *node)
{
    for (size_t i = 0; i < node->count; i++)
        node_free(&node->children[i]);
    free(node->children);
    free(node->text);
    *node = (struct node){0};
}

const struct node *node_get(const struct node *mapping, const char *key)
{
    if (mapping->kind != NODE_MAPPING)
        return NULL;

    for (size_t i = 0; i < mapping->count; i += 2) {
        if (strcmp(mapping->children[i].text, key) == 0)
            return &mapping->children[i + 1];
    }
    return NULL;
}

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
    static const char *const advice[][2] = {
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
    for (size_t i = 0; i < ARRAY_COUNT(advice); i++)
        if (strstr(problem, advice[i][0]))
            return advice[i][1];
    return "a spec is YAML or JSON";
}

static bool report_syntax(struct parser *parser)
{
    const yaml_parser_t *yaml = &parser->yaml;
    const char *problem = yaml->problem ? yaml->problem : "out of memory";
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

static bool refuse_properties(struct parser *parser, const void *anchor, const void *tag)
{
    if (anchor)
        return fail(parser->error, "anchors and aliases are not allowed: write the value out, or "
                                   "quote text that starts with & or *");
    return !tag || fail(parser->error, "tags are not allowed: remove it, or quote text that "
                                       "starts with !");
}

/* Word processors and web pages put these in, and YAML would take them as part of the value. */
static bool refuse_lookalikes(struct parser *parser, const char *text, size_t size)
{
    static const char *const lookalikes[][2] = {
        {"\u00a0", "a no-break space"},       {"\u202f", "a no-break space"},
        {"\u3000", "a wide space"},           {"\u200b", "an invisible character"},
        {"\ufeff", "an invisible character"}, {"\u201c", "a curly quote"},
        {"\u2018", "a curly quote"},          {"\u201e", "a curly quote"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(lookalikes); i++) {
        const char *mark = lookalikes[i][0];
        size_t length = strlen(mark);
        if (size >= length &&
            (memcmp(text, mark, length) == 0 || memcmp(text + size - length, mark, length) == 0))
            return fail(parser->error,
                        "\"%.80s\" starts or ends with %s: retype it, or put it in straight "
                        "quotes if that is meant",
                        text, lookalikes[i][1]);
    }
    return true;
}

static bool parse_scalar(struct parser *parser, struct node *node)
{
    const yaml_event_t *event = &parser->event;
    const char *text = (const char *)event->data.scalar.value;
    size_t size = event->data.scalar.length;
    node->text = xstrdup(text);
    node->plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (strlen(text) != size)
        return fail(parser->error, "text cannot hold a NUL");
    return refuse_properties(parser, event->data.scalar.anchor, event->data.scalar.tag) &&
           (!node->plain || refuse_lookalikes(parser, text, size));
}

static bool check_keys(struct parser *parser, const struct node *mapping)
{
    json_t *lines = json_object();
    bool valid = true;
    for (size_t i = 0; valid && i < mapping->count; i += 2) {
        const struct node *key = &mapping->children[i];
        *parser->where = key->place;
        if (key->kind != NODE_SCALAR)
            valid = fail(parser->error, "a key must be text: quote a value that holds { or [");
        else if (json_object_get(lines, key->text))
            valid = fail(parser->error, "\"%.80s\" is repeated from line %lld: keep one of them",
                         key->text, json_integer_value(json_object_get(lines, key->text)));
        else
            json_object_set_new(lines, key->text, json_integer(key->place.line));
    }
    json_decref(lines);
    return valid;
}

static bool parse_node(struct parser *parser, struct node *node, unsigned depth);

static bool parse_children(struct parser *parser, struct node *node, unsigned depth)
{
    if (depth == DEPTH_MAX)
        return fail(parser->error, "this is nested more deeply than any spec");
    for (size_t room = 0; advance(parser);) {
        yaml_event_type_t type = parser->event.type;
        if (type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT)
            return true;
        if (node->count == room) {
            room = 2 * room + 2;
            node->children = xreallocarray(node->children, room, sizeof *node->children);
        }
        if (!parse_node(parser, &node->children[node->count++], depth + 1))
            return false;
    }
    return false;
}

/* Reads the node that begins with the current event. Even on failure the node can be freed. */
static bool parse_node(struct parser *parser, struct node *node, unsigned depth)
{
    const yaml_event_t *event = &parser->event;
    *node = (struct node){.place = *parser->where};
    switch (event->type) {
    case YAML_SCALAR_EVENT:
        return parse_scalar(parser, node);
    case YAML_SEQUENCE_START_EVENT:
        node->kind = NODE_LIST;
        return refuse_properties(parser, event->data.sequence_start.anchor,
                                 event->data.sequence_start.tag) &&
               parse_children(parser, node, depth);
    case YAML_MAPPING_START_EVENT:
        node->kind = NODE_MAPPING;
        return refuse_properties(parser, event->data.mapping_start.anchor,
                                 event->data.mapping_start.tag) &&
               parse_children(parser, node, depth) && check_keys(parser, node);
    default:
        return refuse_properties(parser, "an alias", NULL);
    }
}

/* An empty document, which a stray "---" makes, says nothing and is passed over. */
static bool parse_stream(struct parser *parser, struct node *root)
{
    bool found = false;
    while (advance(parser)) {
        const yaml_event_t *event = &parser->event;
        if (event->type == YAML_STREAM_END_EVENT)
            return found ||
                   fail(parser->error, "the spec is empty: `cordon init PROGRAM` prints a starter");
        if (event->type == YAML_STREAM_START_EVENT || event->type == YAML_DOCUMENT_START_EVENT ||
            event->type == YAML_DOCUMENT_END_EVENT ||
            (event->type == YAML_SCALAR_EVENT && !event->data.scalar.length))
            continue;
        if (found)
            return fail(parser->error, "a second document: a spec file holds only one");
        found = true;
        if (!parse_node(parser, root, 0))
            return false;
    }
    return false;
}

bool document_parse(const void *text, size_t size, struct node *root, struct place *where,
                    struct error *error)
{
    struct parser parser = {.where = where, .error = error};
    *root = (struct node){0};
    bool parsed = spec_text_prepare(text, size, &parser.text, where, error) &&
                  (yaml_parser_initialize(&parser.yaml) || fail(error, "out of memory"));
    if (parsed) {
        yaml_parser_set_encoding(&parser.yaml, YAML_UTF8_ENCODING);
        yaml_parser_set_input_string(&parser.yaml, (unsigned char *)parser.text.data,
                                     parser.text.size);
        parsed = parse_stream(&parser, root);
        yaml_event_delete(&parser.event);
        yaml_parser_delete(&parser.yaml);
    }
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
    for (size_t i = 0; mapping->kind == NODE_MAPPING && i < mapping->count; i += 2)
        if (strcmp(mapping->children[i].text, key) == 0)
            return &mapping->children[i + 1];
    return NULL;
}

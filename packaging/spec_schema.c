/*
 * Prints the JSON Schema of a spec, from the types that cordon itself reads one by. It has the keys
 * and the forms of their values. Ranges, and how values bear on each other, only cordon checks.
 */
#include <ctype.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "policy/spec/schema.h"

/* Lower-case letters stand for either case, and upper-case ones for their lower case alone. */
#define NUMBER "[0-9]+(\\.[0-9]+)? *"
#define SIZE   NUMBER "([kmgt]i?b?|b|bytes?) *"
#define DURATION                                                                                   \
    NUMBER "(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?|ms|msec|milliseconds?) *"

static const struct {
    const struct measure *measure;
    const char *pattern;
} quantities[] = {
    {&in_bytes, "0|" SIZE},
    {&in_ms, "(" DURATION ")+"},
    {&in_rate, SIZE "/S"},
    {&in_percent, "[0-9]+%"},
};

static json_t *describe(const struct type *type);

/* A schema's patterns have no flag to ignore case. */
static json_t *text_matching(const char *pattern)
{
    struct buffer whole = {0};
    buffer_append_text(&whole, "^(");
    for (; *pattern; pattern++) {
        int letter = (unsigned char)*pattern;
        bool in_class = strcspn(pattern, "]") < strcspn(pattern, "[");
        if (islower(letter))
            buffer_printf(&whole, in_class ? "%c%c" : "[%c%c]", letter, toupper(letter));
        else
            buffer_printf(&whole, "%c", tolower(letter));
    }
    buffer_append_text(&whole, ")$");
    json_t *schema = json_pack("{ss ss}", "type", "string", "pattern", whole.data);
    buffer_free(&whole);
    return schema;
}

static json_t *either(json_t *one, json_t *other)
{
    return json_pack("{s[oo]}", "anyOf", one, other);
}

static json_t *describe_quantity(const struct type *type)
{
    size_t i = 0;
    while (quantities[i].measure != type->measure)
        if (++i == ARRAY_COUNT(quantities)) {
            fprintf(stderr, __FILE__ " has no pattern for %s\n", type->example);
            exit(EXIT_FAILURE);
        }
    json_t *text = text_matching(quantities[i].pattern);
    return type->measure == &in_bytes ? either(text, json_pack("{si}", "const", 0)) : text;
}

static json_t *describe_record(const struct type *type)
{
    json_t *properties = json_object(), *required = json_array();
    for (const struct schema_key *key = type->keys; key->name; key++) {
        json_t *property = describe(key->type);
        if (key->fallback && *key->fallback)
            json_object_set_new(property, "default",
                                key->type->kind == TYPE_FLAG
                                    ? json_boolean(strcmp(key->fallback, "true") == 0)
                                    : json_string(key->fallback));
        json_object_set_new(properties, key->name, property);
        if (key->required)
            json_array_append_new(required, json_string(key->name));
    }
    json_t *kind =
        json_array_size(required) ? json_string("object") : json_pack("[ss]", "object", "null");
    json_t *record = json_pack("{so so so sb}", "type", kind, "properties", properties, "required",
                               required, "additionalProperties", false);
    return type->has_short_form ? either(describe(type->keys[0].type), record) : record;
}

static json_t *describe_choice(const struct type *type)
{
    json_t *choices = json_array();
    for (const struct type *const *choice = type->choices; *choice; choice++)
        json_array_append_new(choices, describe(*choice));
    return json_pack("{so}", "oneOf", choices);
}

static json_t *describe_form(const struct type *type)
{
    switch (type->kind) {
    case TYPE_TEXT: /* cordon reads 8080 as text, where an editor's YAML parser does not */
        return json_pack("{s[sss]}", "type", "string", "number", "boolean");
    case TYPE_HOST_PATH:
        return json_pack("{s[sss] si}", "type", "string", "number", "boolean", "minLength", 1);
    case TYPE_GUEST_PATH:
        return json_pack("{ss ss s{ss}}", "type", "string", "pattern", "^/", "not", "pattern",
                         "/\\.\\.(/|$)");
    case TYPE_FLAG:
        return either(json_pack("{ss}", "type", "boolean"),
                      text_matching("true|false|yes|no|on|off"));
    case TYPE_COUNT:
        return either(json_pack("{ss si}", "type", "integer", "minimum", 0),
                      text_matching("0|[1-9][0-9]*"));
    case TYPE_QUANTITY:
        return describe_quantity(type);
    case TYPE_LIST:
        return json_pack("{s[ss] so}", "type", "array", "null", "items", describe(type->item));
    case TYPE_NAMED:
        return json_pack("{s[ss] so}", "type", "object", "null", "additionalProperties",
                         describe(type->item));
    case TYPE_RECORD:
        return describe_record(type);
    case TYPE_CHOICE:
        return describe_choice(type);
    }
    abort();
}

static json_t *describe(const struct type *type)
{
    json_t *schema = describe_form(type);
    if (type->example)
        json_object_set_new(schema, "description", json_string(type->example));
    return schema;
}

int main(void)
{
    json_t *schema = json_pack("{ss ss}", "$schema", "http://json-schema.org/draft-07/schema#",
                               "title", "cordon spec, version 1");
    json_object_update_new(schema, describe_form(&spec_type));
    json_object_set_new(json_object_get(schema, "properties"), "cordon",
                        json_pack("{s[is]}", "enum", 1, "1"));
    json_object_update_new(schema, either(json_pack("{s[s]}", "required", "program"),
                                          json_pack("{s[s]}", "required", "base")));
    bool printed = json_dumpf(schema, stdout, JSON_INDENT(2)) == 0 && puts("") >= 0;
    json_decref(schema);
    return printed && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

#include "clients/mcp/shell/arguments.h"

#include <string.h>

#include "base/json.h"

static const struct {
    const char *schema_type;
    const char *words;
} types[] = {
    [ARGUMENT_TEXT] = {"string", "a string without NUL"},
    [ARGUMENT_CONTENT] = {"string", "a string"},
    [ARGUMENT_FLAG] = {"boolean", "true or false"},
    [ARGUMENT_NUMBER] = {"number", "a number"},
    [ARGUMENT_WHOLE_NUMBER] = {"integer", "a whole number"},
    [ARGUMENT_COMMAND] = {NULL, "a string, or a list of strings that is not empty"},
    [ARGUMENT_VARIABLES] = {"object", "an object of strings, with no = in its names"},
};

static bool is_numeric(const struct argument *argument)
{
    return argument->type == ARGUMENT_NUMBER || argument->type == ARGUMENT_WHOLE_NUMBER;
}

static json_t *schema_of(const struct argument *argument)
{
    json_t *schema = json_pack("{ss* ss}", "type", types[argument->type].schema_type, "description",
                               argument->description);

    if (argument->type == ARGUMENT_COMMAND)
        json_object_set_new(schema, "anyOf",
                            json_pack("[{ss} {ss s{ss}}]", "type", "string", "type", "array",
                                      "items", "type", "string"));
    if (argument->type == ARGUMENT_VARIABLES)
        json_object_set_new(schema, "additionalProperties", json_pack("{ss}", "type", "string"));
    if (is_numeric(argument))
        json_object_update_new(
            schema, json_pack("{sf sf}", "minimum", argument->least, "maximum", argument->most));
    return schema;
}

json_t *arguments_schema(const struct argument *list)
{
    json_t *properties = json_object();
    json_t *required = json_array();
    for (const struct argument *argument = list; argument->name; argument++) {
        json_object_set_new(properties, argument->name, schema_of(argument));
        if (argument->required)
            json_array_append_new(required, json_string(argument->name));
    }
    return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required",
                     required, "additionalProperties", false);
}

static bool is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool is_command(const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!is_text(json_array_get(value, i)))
            return false;
    return json_array_size(value) > 0 || is_text(value);
}

static bool are_variables(json_t *object)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value)
        if (!*name || strchr(name, '=') || !is_text(value))
            return false;
    return json_is_object(object);
}

static bool is_number_for(const struct argument *argument, const json_t *value)
{
    double number = json_number_value(value);
    if (!json_is_number(value) || number < argument->least || number > argument->most)
        return false;
    return argument->type == ARGUMENT_NUMBER || number == (double)(int64_t)number;
}

static bool suits(const struct argument *argument, json_t *value)
{
    switch (argument->type) {
    case ARGUMENT_TEXT:
        return is_text(value);
    case ARGUMENT_CONTENT:
        return json_is_string(value);
    case ARGUMENT_FLAG:
        return json_is_boolean(value);
    case ARGUMENT_COMMAND:
        return is_command(value);
    case ARGUMENT_VARIABLES:
        return are_variables(value);
    default:
        return is_number_for(argument, value);
    }
}

static bool check_one(const struct argument *argument, json_t *value, struct error *error)
{
    bool is_left_out = !value || json_is_null(value);
    if (is_left_out && argument->required)
        return fail(error, "`%s` is needed", argument->name);
    if (is_left_out || suits(argument, value))
        return true;

    const char *words = types[argument->type].words;
    if (is_numeric(argument))
        return fail(error, "`%s` must be %s from %.10g to %.10g", argument->name, words,
                    argument->least, argument->most);
    return fail(error, "`%s` must be %s", argument->name, words);
}

static bool is_listed(const struct argument *list, const char *name)
{
    for (const struct argument *argument = list; argument->name; argument++)
        if (strcmp(argument->name, name) == 0)
            return true;
    return false;
}

bool arguments_check(const struct argument *list, const json_t *given, struct error *error)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)given, name, value)
        if (!is_listed(list, name))
            return fail(error, "This tool takes no `%.100s`", name);

    for (const struct argument *argument = list; argument->name; argument++)
        if (!check_one(argument, json_object_get(given, argument->name), error))
            return false;
    return true;
}

double arguments_number(const json_t *given, const char *name, double otherwise)
{
    const json_t *value = json_object_get(given, name);
    return json_is_number(value) ? json_number_value(value) : otherwise;
}

bool arguments_flag(const json_t *given, const char *name)
{
    return json_is_true(json_object_get(given, name));
}

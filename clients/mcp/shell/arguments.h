/* A tool's arguments, described once: for the schema that the model sees, and for the check. */
#pragma once

#include <jansson.h>

#include "base/error.h"

enum argument_type {
    ARGUMENT_TEXT,    /* a string without NUL, such as a path */
    ARGUMENT_CONTENT, /* any string */
    ARGUMENT_FLAG,
    ARGUMENT_NUMBER,
    ARGUMENT_WHOLE_NUMBER,
    ARGUMENT_COMMAND,   /* text, or a list of texts */
    ARGUMENT_VARIABLES, /* an object of texts */
};

/* A list of them ends with a NULL name. */
struct argument {
    const char *name;
    enum argument_type type;
    const char *description;
    bool required;
    double least, most; /* of a number */
};

/* A new JSON Schema. */
json_t *arguments_schema(const struct argument *list);

/* `given` may be NULL. An argument that is null counts as left out, as some clients send them. */
bool arguments_check(const struct argument *list, const json_t *given, struct error *error);

/* Of arguments that have been checked. */
double arguments_number(const json_t *given, const char *name, double otherwise);
bool arguments_flag(const json_t *given, const char *name);

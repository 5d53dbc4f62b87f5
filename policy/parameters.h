/* The NAME=VALUE pairs of a query string or a URL-encoded form, as servers may read them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define PARAMETERS_MAX 65536

/* Most servers split pairs at "&" alone, and older ones at ";" too. */
enum split {
    SPLIT_MODERN = 1,
    SPLIT_OLD = 2,
};

/* Both texts are decoded and end in a NUL, but may have others inside. */
struct parameter {
    const char *name, *value;
    size_t name_size, value_size;
    unsigned splits; /* the ways of splitting that give this pair */
};

/* {0} is an empty list. */
struct parameters {
    struct parameter *items;
    size_t count;
    char *text; /* holds the names and values */
};

/* Fills an empty list. False if there are more than PARAMETERS_MAX, which no query can have. */
bool parameters_parse(struct parameters *list, const char *text, size_t size);
/* The same for what follows the "?" of a target. */
void parameters_parse_query(struct parameters *list, const char *query);
void parameters_free(struct parameters *list);

/* Whether some server would take the given name for the other. */
bool parameter_name_resembles(const char *given, const char *name);
bool parameters_mention(const struct parameters *list, const char *name);

/* Returns what follows the name at the start of `given`, however it is spelt there, or NULL. */
const char *parameter_skip_name(const char *given, const char *name);

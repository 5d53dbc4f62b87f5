/*
 * Applies a rule's conditions to the parameters, headers and form of a request.
 *
 * Servers differ here as they do on paths: they fold case, pick the first or the last of a repeated
 * name, or let the body override the query. So there are two questions. A rule allows a request
 * only if its conditions surely hold, and a write rule holds one back if they possibly do.
 */
#pragma once

#include "policy/fields.h"
#include "policy/parameters.h"
#include "policy/question.h"
#include "policy/rule.h"

/* What conditions look at. It is parsed once, however many rules there are. */
struct arguments {
    struct headers headers;
    struct parameters query;
    struct body_type type;
    const struct buffer *body; /* NULL if there is none, or it has not been read */
    struct parameters form;
    enum {
        FORM_ABSENT,
        FORM_DECLARED, /* a POST that says that it is one */
        FORM_GUESSED,  /* only some servers would read it */
        FORM_UNREADABLE,
    } form_state;
};

/* With `any_type`, the body is read as a form whatever type it claims. */
void arguments_parse(struct arguments *arguments, const struct question *question, bool any_type);
void arguments_free(struct arguments *arguments);

/* Whether the body, as a server might read it, has a field of this name. */
bool arguments_body_mentions(const struct arguments *arguments, const char *name);

/* Each of these says whether a condition has one quality. */
typedef bool quality(const struct condition *condition, const struct arguments *arguments);
quality surely_met, possibly_met;
quality only_on_headers; /* so the body need not be read */
quality safe_from_body;  /* no field of the body might take the place of a parameter in the query */

/* Whether each of the rule's conditions has that quality. */
bool conditions_are(quality *test, const char *rule, const struct arguments *arguments);

/* Whether the condition allows this value. */
bool condition_takes_value(const struct condition *condition, const char *value, size_t size);

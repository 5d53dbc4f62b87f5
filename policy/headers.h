/* The headers of an HTTP message, and how servers tell their names apart. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct header {
    const char *name, *value;
};

/* A view of headers that someone else owns. */
struct headers {
    const struct header *items;
    size_t count;
};

/*
 * Returns the value of the header of this name, or NULL. For several it is header_repeated, which
 * no header's value can equal, so a check that expects one fails closed.
 */
const char *headers_find(struct headers headers, const char *name);
extern const char header_repeated[];

/* Whether some server would take one name for the other: CGI turns all punctuation into "_". */
bool header_name_resembles(const char *given, const char *name);
/* As headers_find, for every header whose name resembles this one. */
const char *headers_mention(struct headers headers, const char *name);

/* Whether a Content-Type, which may be NULL, is this type with no parameter but UTF-8. */
bool content_type_is(const char *content_type, const char *type);

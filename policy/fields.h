/*
 * Searches a request's body for a field of some name, one piece of the body after another.
 *
 * Web frameworks merge the fields of a form or a JSON object with the query's parameters, so a
 * field can change what a request means. Their parsers differ, so the search errs toward finding.
 */
#pragma once

#include "base/buffer.h"
#include "policy/headers.h"

#define FIELDS_BOUNDARY_MAX 70 /* RFC 2046 §5.1.1 */

enum body_kind {
    BODY_KIND_OPAQUE, /* it has no fields */
    BODY_KIND_FORM,   /* or anything that a server might take for one. All of it is searched. */
    BODY_KIND_MULTIPART,
    BODY_KIND_JSON,
};

struct body_type {
    enum body_kind kind;
    /* Its bytes can be read in one way only: one type, no compression, a charset like ASCII. */
    bool plain;
    char delimiter[sizeof "--" + FIELDS_BOUNDARY_MAX]; /* how each line between parts begins */
};

struct body_type body_type_of(struct headers headers);

/* The caller sets the first two members, and zeroes the rest. */
struct field_search {
    struct body_type type;
    const char *const *names; /* followed by a NULL */

    struct buffer window; /* the end of the text so far, or the latest JSON string */
    union {
        struct {
            enum {
                PART_PREAMBLE,
                PART_DELIMITED, /* no header has begun yet */
                PART_HEADERS,
                PART_CONTENT,
            } place;
            char recent[sizeof "--" + FIELDS_BOUNDARY_MAX]; /* the latest bytes, after zeros */
        } multipart;
        struct {
            enum {
                JSON_OUTSIDE,
                JSON_IN_STRING,
                JSON_AFTER_BACKSLASH,
            } place;
            long depth;
        } json;
    };
};

/* Takes the body's next bytes. Returns a name that they complete, or NULL. */
const char *field_search_feed(struct field_search *search, const char *bytes, size_t size);
void field_search_free(struct field_search *search);

/* Searches a whole body for one name. */
bool body_names(const struct body_type *type, const struct buffer *body, const char *name);

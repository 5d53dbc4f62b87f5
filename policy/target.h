/*
 * The path and query of a request, as servers may read them.
 *
 * Servers disagree on what a path means: whether %2F parts segments, whether ";x" belongs to a
 * name, and so on. cordon sends the target unchanged, so it judges every such reading.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

#define TARGET_SIZE_MAX     (16 * KIB)
#define TARGET_SEGMENTS_MAX 256

/* A reading is a set of these. With none, a path is split at "/" and then decoded once. */
enum {
    READING_DROP_RAW_PARAMETERS = 1, /* ";x" goes before decoding */
    READING_DECODE_TWICE = 2,
    READING_SPLIT_DECODED = 4,
    READING_SPLIT_BACKSLASH = 8,
    READING_DROP_PARAMETERS = 16,
    READING_END_AT_DECODED_QUERY = 32,
    READING_ALL = 63,
};

/* Decoded segments that are not empty, each ended by a NUL. */
struct path {
    char text[TARGET_SIZE_MAX + 1];
    size_t size;
};

/* Returns why no rule may match this target, or NULL. The functions below need that NULL. */
const char *target_check(const char *target);

/* The readings that can differ for this target run from 0 to READING_ALL, in steps of this. */
unsigned target_reading_step(const char *target);

/* In a pattern, stars that were not encoded become wildcards. */
void path_read(struct path *path, const char *target, unsigned reading, bool pattern);
/* A wildcard in `path` itself is matched only by one that is at least as wide. */
bool path_matches(const struct path *pattern, const struct path *path, bool fold_case);

/* What follows the "?", or "". */
const char *target_query(const char *target);

struct parameter {
    struct buffer name, value; /* decoded */
};

/* Takes the next parameter off a query or a form. When there is none it frees `parameter`. */
bool query_next(const char **query, const char *separators, struct parameter *parameter);

/* Whether some server would take this parameter for one of that name. */
bool parameter_resembles(const struct parameter *parameter, const char *name);
bool query_mentions(const char *query, const char *name);

/*
 * Searches a form, URL-encoded or multipart, for a field of this name, one piece after another.
 * `window` starts empty, and is the caller's to free.
 */
bool form_names(struct buffer *window, const char *name, const char *bytes, size_t size);
/* The same for a whole body. */
bool body_names(const struct buffer *body, const char *name);

/* Decodes in place, leaving a "%" that begins no escape. Returns the new size. */
size_t percent_decode(char *text, size_t size);

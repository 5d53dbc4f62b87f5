/*
 * The path of a request, as servers may read it.
 *
 * Servers disagree on what a path means: whether %2F parts segments, whether ";x" belongs to a
 * name, and so on. cordon sends such a path unchanged, so it judges every one of these readings.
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
    READING_KEEP_EMPTY = 32, /* there is a segment between two slashes */
    READING_END_AT_DECODED_QUERY = 64,
    READING_ALL = 127,
};

/* Only a broken server reads in the ways from here on, and names such as %23general must work. */
#define READINGS_SOUND READING_END_AT_DECODED_QUERY

/* Decoded segments, each ended by a NUL. */
struct path {
    char text[2 * TARGET_SIZE_MAX + 1];
    size_t size;
};

/*
 * Removes the segments "." and ".." in place (RFC 3986 §5.2.4), where all servers would agree on
 * the result. Any others stay, for target_check to refuse.
 */
void target_remove_dot_segments(char *target);

/* Returns why no rule may match this target, or NULL. The functions on paths need that NULL. */
const char *target_check(const char *target);

/* Steps from 0 through the readings that can differ for this target, and then past READING_ALL. */
unsigned target_next_reading(const char *target, unsigned reading);

/* The path ends at a "?" or a space. In a pattern, stars that are not encoded are wildcards. */
void path_read(struct path *path, const char *target, unsigned reading);
void path_read_pattern(struct path *path, const char *pattern, unsigned reading);

/* A wildcard in `path` itself is matched only by one that is at least as wide. */
bool path_matches(const struct path *pattern, const struct path *path, bool fold_case);

/* What follows the "?", or "". */
const char *target_query(const char *target);

/* Decodes in place, leaving a "%" that begins no escape. Returns the new size. */
size_t percent_decode(char *text, size_t size);
/* Appends the bytes, with all but the unreserved ones (RFC 3986) and `keep` percent-encoded. */
void percent_encode(struct buffer *out, const char *bytes, size_t size, const char *keep);

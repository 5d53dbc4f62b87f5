/*
 * Hides the secrets that a server sends back. Each byte of one becomes "*", so lengths hold.
 * docs/network.md says what this cannot catch.
 */
#pragma once

#include "base/json.h"
#include "net/piece.h"

#define NEEDLE_SIZE_MIN 4 /* anything shorter is everywhere */
#define NEEDLES_MAX     256

/*
 * Adds the secret as it is, and as JSON, a URL and base64 would carry it. These forms are the keys
 * of the object `needles`, which forgets the oldest when it is full.
 */
void needles_add(json_t *needles, const char *secret);

/* Searches a stream. It remembers an end that may be the start of a secret. */
struct redactor {
    json_t *needles;
    bool eager; /* holds nothing back, so hides only the last part of a secret that is split */
    struct buffer window, hidden; /* the same bytes, as they came and as they go on */
    size_t kept;                  /* how much of the window's end is still needed */
};

/* Returns what may now go on, which lasts until the next call. No bytes mean the end. */
struct piece redactor_feed(struct redactor *redactor, struct piece input);
void redactor_free(struct redactor *redactor);

/* Appends the bytes, with all but the unreserved ones (RFC 3986) and `keep` percent-encoded. */
void percent_encode(struct buffer *out, const char *bytes, size_t size, const char *keep);

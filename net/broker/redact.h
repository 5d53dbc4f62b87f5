/*
 * Hides the secrets that a server sends back. Each byte of one becomes "*", so lengths hold.
 * docs/network.md says what this cannot catch.
 */
#pragma once

#include "net/http/body.h"

#define NEEDLE_SIZE_MIN 4 /* anything shorter is everywhere */
#define NEEDLES_MAX     256

/* The forms of a grant's secrets, longest first. When full it forgets the oldest. {0} is empty. */
struct needles {
    struct needle {
        char *text;
        size_t size;
        uint64_t serial;
    } items[NEEDLES_MAX];
    size_t count;
    uint64_t added;
};

/* Adds the secret as it is, and as JSON, a URL and base64 would carry it. */
void needles_add(struct needles *needles, const char *secret);
void needles_free(struct needles *needles);
void needles_hide(const struct needles *needles, char *bytes, size_t size);

/* For a stream: remembers an end that may be the start of a secret. */
struct redactor {
    const struct needles *needles;
    bool eager; /* holds nothing back, so hides only the last part of a secret that is split */
    struct buffer window;
    size_t given; /* how much of the window the caller has had */
    size_t spent; /* how much of it is no longer needed */
};

/* Returns what may now go on, which lasts until the next call. No bytes mean the end. */
struct piece redactor_feed(struct redactor *redactor, struct piece input);

/* Appends the bytes, with all but the unreserved ones (RFC 3986) and `keep` percent-encoded. */
void percent_encode(struct buffer *out, const char *bytes, size_t size, const char *keep);

/* The texts that must not reach the guest in a grant's responses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define SECRETS_MAX 256

/* One with fewer bytes may occur by chance, so to mask it could corrupt an innocent answer. */
#define SECRET_MASKED_MIN 16

/* {0} is an empty set. One lasts as long as the broker, so nothing frees it. */
struct secrets {
    struct secret {
        char *text;
        size_t size;
    } items[SECRETS_MAX]; /* the oldest first */
    size_t count;

    /* Of all that it has ever held. */
    size_t shortest, longest;
    bool beyond_tokens; /* one has a byte that API keys and tokens lack (RFC 9110 §11.2) */
};

/* Adds the text or makes it the newest. When the set is full, it forgets the
 * oldest. */
void secrets_add(struct secrets *secrets, const char *text);

/* Overwrites a text, which may be NULL, and frees it. It suits CLEANUP. */
void secret_wipe(char **text);

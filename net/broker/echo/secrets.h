/* The texts that must not reach the guest in a grant's responses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define SECRETS_MAX 256

/* One with fewer bytes may occur by chance, so to mask it could corrupt an innocent answer. */
#define SECRET_MASKED_MIN 16

/* {0} is an empty set. */
struct secrets {
    struct secret {
        char *text;
        size_t size;
    } items[SECRETS_MAX]; /* the oldest first */
    size_t count;

    /* Of all that it has ever held. */
    size_t shortest, longest;
    bool beyond_tokens; /* one has a byte that secret_byte_is_token refuses */
};

/* Adds the text or makes it the newest. When the set is full, it forgets the
 * oldest. */
void secrets_add(struct secrets *secrets, const char *text);
void secrets_free(struct secrets *secrets);

/* Whether the byte is one of those that API keys and tokens are made of (RFC 9110 §11.2). */
bool secret_byte_is_token(char byte);

/* Overwrites a text, which may be NULL, and frees it. It suits CLEANUP. */
void secret_wipe(char **text);

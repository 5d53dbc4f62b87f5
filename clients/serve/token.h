/* Random names that cannot be guessed: ids, tokens and the API's key. */
#pragma once

#include <stdbool.h>

/* 128 bits, in lower-case hexadecimal. */
struct token {
    char text[33];
};

struct token token_new(void);

/* False if the text, which may be NULL, does not have a token's form. */
bool token_parse(struct token *token, const char *text);

/* Takes the same time wherever they differ. `offered` may be NULL. */
bool secret_matches(const char *secret, const char *offered);

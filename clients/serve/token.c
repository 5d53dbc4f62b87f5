#include "clients/serve/token.h"

#include <openssl/crypto.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

struct token token_new(void)
{
    struct token token;
    char bytes[sizeof token.text / 2];
    random_fill(bytes, sizeof bytes);
    text_hex(token.text, bytes, sizeof bytes);
    return token;
}

bool token_parse(struct token *token, const char *text)
{
    size_t length = sizeof token->text - 1;
    if (!text || strspn(text, "0123456789abcdef") != length || text[length] != '\0')
        return false;

    memcpy(token->text, text, sizeof token->text);
    return true;
}

bool secret_matches(const char *secret, const char *offered)
{
    size_t length = strlen(secret);
    if (!offered || strlen(offered) != length)
        return false;
    return CRYPTO_memcmp(secret, offered, length) == 0;
}

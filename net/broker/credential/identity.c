#include "net/broker/credential/identity.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

#define TOKEN_ID_SIZE 16

static json_t *make_claims(const struct identity *identity, const struct grant *grant, time_t now,
                           time_t lifetime)
{
    uint8_t random[TOKEN_ID_SIZE];
    char id[2 * TOKEN_ID_SIZE + 1];
    random_fill(random, sizeof random);
    text_hex(id, random, sizeof random);

    /* clang-format off */
    return json_pack("{ss ss ss sI sI ss ss ss ss*}",
                     "iss", "cordon",
                     "sub", identity->task,
                     "aud", grant->credential.audience,
                     "iat", (json_int_t)now,
                     "exp", (json_int_t)now + lifetime,
                     "jti", id,
                     "image", identity->image,
                     "grant", grant->name,
                     "checkpoint", identity->checkpoint);
    /* clang-format on */
}

char *identity_mint(const struct identity *identity, const struct grant *grant, time_t now,
                    time_t lifetime, struct error *error)
{
    if (!identity->signer.pair) {
        error_set(error, false, "there is no key to sign the task's identity with");
        return NULL;
    }

    json_auto_t *claims = make_claims(identity, grant, now, lifetime);
    struct buffer token = {0};
    if (!signer_make_jwt(&identity->signer, claims, &token, error))
        buffer_free(&token);
    return token.data;
}

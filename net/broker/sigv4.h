/* AWS Signature Version 4, in headers. */
#pragma once

#include <time.h>

#include "base/sha256.h"
#include "net/http/head.h"
#include "policy/table.h"

struct sigv4_key {
    const char *id, *secret;
    const char *token; /* or NULL */
};

/* Holds the values of the headers that are added. The caller frees `authorization`. */
struct signature {
    char date[sizeof "20150830T123600Z"];
    char payload[2 * SHA256_DIGEST_LENGTH + 1];
    struct buffer authorization;
};

/* Signs a request that has its Host, in place of any signature that it had. */
void sigv4_sign(struct head *head, const struct buffer *body, const struct credential *scope,
                const struct sigv4_key *key, time_t now, struct signature *signature);

/* SigV4's signatures: of a request, and then of each chunk of an upload, in one chain. */
#pragma once

#include <time.h>

#include "base/sha256.h"
#include "net/piece.h"
#include "policy/table.h"

struct hex_digest {
    char text[2 * sizeof(struct digest) + 1];
};

struct hex_digest hex_sha256(struct piece bytes);

struct signing {
    char date[sizeof "20150830T123600Z"];
    char *scope;            /* DAY/REGION/SERVICE/aws4_request */
    struct digest key;      /* good for that scope only */
    struct hex_digest last; /* the latest signature */
};

/* Whatever its result, signing_wipe must follow. */
bool signing_begin(struct signing *signing, const struct credential *scope, const char *secret,
                   time_t now, struct error *error);
void signing_wipe(struct signing *signing);

bool signing_sign_request(struct signing *signing, struct piece canonical, struct error *error);

/*
 * An aws-chunked upload signs each chunk with the signature before it, which the task made with a
 * key of no worth. This replaces each of them in place. A NUL follows the body.
 */
bool signing_sign_chunks(struct signing *signing, char *body, size_t size, struct error *error);

/* A grant's secret or identity: keeping it fresh, and adding it to requests. */
#pragma once

#include "net/broker/redact.h"
#include "net/broker/sigv4.h"
#include "policy/signer.h"

/* Who the task is, for the tokens that are minted in its name. */
struct identity {
    const char *task, *image;
    const char *checkpoint; /* or NULL */
    struct signer signer;
};

/* {0} has no secret yet. */
struct wallet {
    char *value; /* a header's whole value; for SigV4, the room that `key` points into */
    struct sigv4_key key;
    time_t expires; /* or 0. An identity is renewed then, well before it runs out. */
    struct needles needles;
};

/* Takes a secret that has passed secret_check. Those that it replaces are still redacted. */
void wallet_store(struct wallet *wallet, const struct credential *credential, const char *secret,
                  time_t expires);

/* Appends the head as it goes to the server, with the credential if the grant has one. */
bool wallet_write_request(struct wallet *wallet, const struct grant *grant,
                          const struct identity *identity, struct head head,
                          const struct buffer *body, struct buffer *out, struct error *error);

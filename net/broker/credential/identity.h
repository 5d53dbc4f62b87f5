/* The tokens in which cordon vouches for a task (docs/network.md has their claims). */
#pragma once

#include <time.h>

#include "policy/signer.h"
#include "policy/table.h"

struct identity {
    struct signer signer; /* with no key unless some grant has an `identity` */
    const char *task, *image;
    const char *checkpoint; /* NULL unless the task was resumed */
};

/* Returns a JWT for the caller to wipe, or NULL. It is good for `lifetime` seconds. */
char *identity_mint(const struct identity *identity, const struct grant *grant, time_t now,
                    time_t lifetime, struct error *error);

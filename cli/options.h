/* The command line after the command's name. One table describes every option of every command. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/sha256.h"

enum option {
    OPTION_BIND,
    OPTION_WITHOUT,
    OPTION_ENV,
    OPTION_LIMIT,
    OPTION_SOURCE,
    OPTION_DIGEST,
    OPTION_TRUST,
    OPTION_REQUIRE_HARDWARE,
    OPTION_SECRET,
    OPTION_PROXY,
    OPTION_LOG,
    OPTION_RESULT,
    OPTION_RECEIPT,
    OPTION_APPROVER,
    OPTION_APPROVAL_TIMEOUT,
    OPTION_PLAN,
    OPTION_PLAN_DIGEST,
    OPTION_RESEND,
    OPTION_CONTROL,
    OPTION_WARM,
    OPTION_FROM,
    OPTION_FROM_DIGEST,
    OPTION_TRACE,
    OPTION_TIMINGS,
    OPTION_OUTPUT,
    OPTION_LOCKED,
    OPTION_SPEC,
    OPTION_JSON,
    OPTION_HEAD,
    OPTION_KEY,
    OPTION_HELP,
    OPTION_COUNT,
};

#define OPTION_BIT(name) (1ULL << OPTION_##name)

/* Words of the command line. items[count] is NULL, unless items itself is. */
struct words {
    const char **items;
    size_t count;
};

void words_add(struct words *words, const char *word);

struct options {
    struct words given[OPTION_COUNT]; /* each option's values, in order; "" for a flag */
    struct words operands;
    struct words rest; /* what follows "--" */
};

/*
 * Takes "--name VALUE" and "--name=VALUE", before or after operands. `allowed` is a set of
 * OPTION_BITs. It checks the form of each value: a digest is one, a NAME=VALUE has a name that is
 * given once, and an option that takes one value is not repeated. After a failure the options that
 * were right are still set.
 */
bool options_parse(struct options *options, char **arguments, uint64_t allowed,
                   struct error *error);
void options_free(struct options *options);

/* The option's value, or NULL if it was not given. */
const char *option_value(const struct options *options, enum option option);
/* The VALUE of the option's NAME=VALUE with this name, or NULL. */
const char *option_lookup(const struct options *options, enum option option, const char *name);
/* False if the option was not given. */
bool option_digest(const struct options *options, enum option option, struct digest *digest);

/* Appends a line of help for each allowed option. */
void options_describe(struct buffer *out, uint64_t allowed);

/* The syntax of the command line after the command's name. What it means is up to each command. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/sha256.h"
#include "base/words.h"

enum option {
    OPTION_BIND,
    OPTION_WITHOUT,
    OPTION_ENV,
    OPTION_LIMIT,
    OPTION_SOURCE,
    OPTION_IMAGE,
    OPTION_PULL,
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
    OPTION_CONTROL,
    OPTION_WARM,
    OPTION_FROM,
    OPTION_FROM_DIGEST,
    OPTION_SUGGEST,
    OPTION_TRACE,
    OPTION_TIMINGS, /* `run` takes those so far, and `steps` all but this one */
    OPTION_FORWARD_SIGNALS,
    OPTION_CONTROL_FD,
    OPTION_PLAN_DIGEST,
    OPTION_RESEND,
    OPTION_DROP,
    OPTION_OUTPUT,
    OPTION_LOCKED,
    OPTION_SPEC,
    OPTION_JSON,
    OPTION_HEAD,
    OPTION_KEY,
    OPTION_LISTEN,
    OPTION_STATE,
    OPTION_DOMAIN,
    OPTION_TLS_CERTIFICATE,
    OPTION_TLS_KEY,
    OPTION_PLAIN_HTTP,
    OPTION_MAX_SANDBOXES,
    OPTION_MAX_MEMORY,
    OPTION_HELP,
    OPTION_COUNT,
};

#define OPTION_BIT(name) (1ULL << OPTION_##name)

enum option_form {
    FORM_FLAG,   /* no value */
    FORM_ONE,    /* a value, once */
    FORM_DIGEST, /* the same, and the value is a digest */
    FORM_MANY,   /* a value, any number of times */
    FORM_PAIRS,  /* NAME=VALUE, once for each name */
};

/* Of every option of every command. Their help is in cli/help.c. */
extern const struct option_syntax {
    const char *name;
    enum option_form form;
    const char *value; /* what messages call it */
} option_syntax[OPTION_COUNT];

struct options {
    struct words given[OPTION_COUNT];    /* each option's values, in order; "" for a flag */
    struct digest digests[OPTION_COUNT]; /* of those that have FORM_DIGEST */
    struct words operands;               /* items[0] is NULL if there is none */
    struct words rest;                   /* what follows "--" */
};

struct command {
    const char *name, *usage, *summary;
    uint64_t options; /* a set of OPTION_BITs */
    size_t least_operands, most_operands;
    bool takes_rest; /* otherwise, what follows "--" is operands */
};

/*
 * Parses what follows the command's name: "--name VALUE" and "--name=VALUE", before or after
 * operands. It checks that each value has its option's form. After a failure the options that were
 * right are still set.
 */
bool options_parse(const struct command *command, char **arguments, struct options *options,
                   struct error *error);
void options_free(struct options *options);

bool option_is_given(const struct options *options, enum option option);

/* Both are NULL if the option was not given. */
const char *option_value(const struct options *options, enum option option);
const struct digest *option_digest(const struct options *options, enum option option);

/* The command line after the command's name. */
#pragma once

#include <stdint.h>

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
    OPTION_CONTROL,
    OPTION_WARM,
    OPTION_FROM,
    OPTION_FROM_DIGEST,
    OPTION_TRACE,
    OPTION_TIMINGS, /* `run` takes those so far, and `steps` all but this one */
    OPTION_PLAN_DIGEST,
    OPTION_RESEND,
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

enum option_form {
    FORM_FLAG,
    FORM_ONE,
    FORM_DIGEST,
    FORM_MANY,
    FORM_PAIRS,
};

/* Of every option of every command. Their help is in cli/commands.c. */
extern const struct option_syntax {
    const char *name;
    enum option_form form;
    const char *value; /* what messages call it */
} option_syntax[OPTION_COUNT];

/* Words of the command line. items[count] is NULL, unless items itself is. */
struct words {
    const char **items;
    size_t count;
};

void words_add(struct words *words, const char *word);

/* The item that has this name, or NULL. Either may be a bare NAME, or NAME=VALUE. */
const char *pairs_find(const char *const *pairs, size_t count, const char *name);

struct options {
    struct words given[OPTION_COUNT]; /* each option's values, in order; "" for a flag */
    struct words operands;
    struct words rest; /* what follows "--" */
};

struct command {
    const char *name, *usage, *summary;
    uint64_t options; /* a set of OPTION_BITs */
    size_t least_operands, most_operands;
    bool takes_rest; /* otherwise, what follows "--" is operands */
};

/*
 * The commands that run a guest; cli/commands.h has the others. Each says its own errors, and
 * returns the exit status.
 */
extern const struct command run_command, steps_command;
int command_run(const struct options *options);
int command_steps(const struct options *options);

/*
 * Parses what follows the command's name: "--name VALUE" and "--name=VALUE", before or after
 * operands. It checks the form of each value: a digest is one, a NAME=VALUE has a name that is
 * given once, and an option that takes one value is not repeated. After a failure the options that
 * were right are still set.
 */
bool options_parse(const struct command *command, char **arguments, struct options *options,
                   struct error *error);

/* The option's value, or NULL if it was not given. */
const char *option_value(const struct options *options, enum option option);
/* False if the option was not given. */
bool option_digest(const struct options *options, enum option option, struct digest *digest);

/* What the operator's command line lets the task do, found before any guest runs. */
#pragma once

#include "cli/options.h"
#include "policy/table.h"

struct profile {
    const struct options *options;
    char *cordon;
    const char *spec;       /* NULL with --image */
    struct words rest;      /* what follows "--". With --image it starts with the program */
    struct words arguments; /* the options for the task, with the image's digest pinned */
    const char *digest;
    struct table table; /* after --limit */
    bool has_network;
    bool has_shell; /* its program is cordon:shell, so it runs under `cordon live` */
};

/* Builds a spec if need be. `words` is what followed "mcp". Says its own errors. */
bool profile_load(struct profile *profile, const struct options *options, char **words);

/* The limits and grants, with no secret and no host path. */
json_t *profile_describe(const struct profile *profile);

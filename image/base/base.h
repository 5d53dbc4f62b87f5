/* A spec's `base`, put on the stage: from a file, a registry or a container engine. */
#pragma once

#include "image/base/reference.h"
#include "image/build/stage.h"
#include "policy/table.h"

/* A spec cannot make cordon fetch anything by itself. */
enum pull_rule {
    PULL_ASK,    /* if there is no copy here: ask on the terminal, and without one refuse */
    PULL_ALLOW,  /* if there is no copy here */
    PULL_ALWAYS, /* ask the registry what the name stands for now */
};

struct base_request {
    struct reference reference;
    const char *folder;       /* where a relative path starts */
    const struct digest *pin; /* what the lock file has for a registry's image; or NULL */
    enum pull_rule pull;
    int scratch; /* a folder */
};

/* What a container image says about running it. All is empty for a root tar. */
struct base_defaults {
    struct words entrypoint, command, env;
    const char *workdir, *user;
    struct list volumes; /* folders that it expects to find */
};

/* The stage must be empty. The base becomes its first source. */
bool base_add(struct stage *stage, const struct base_request *request,
              struct base_defaults *defaults, struct error *error);

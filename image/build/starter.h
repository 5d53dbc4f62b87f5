/* The starter spec for a program or a container image: what `init` prints, and `run` runs. */
#pragma once

#include "image/build/host.h"
#include "image/recipe.h"

/* Start with zeros and `host`. */
struct starter {
    struct host *host;  /* stamps every path that is looked at, so a cached image is never stale */
    struct buffer text; /* for the caller to free */
    const char *folder; /* stands for the spec's: the current one, or the program's */
};

/* Takes what recipe_of_program or recipe_of_container made. Returns 0, or the exit status for the
 * error. */
int starter_make(struct starter *starter, const struct recipe *recipe, struct error *error);

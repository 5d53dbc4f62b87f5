/* What a program of the host's needs in order to run, as far as its name and place tell. */
#pragma once

#include "image/build/host.h"
#include "image/recipe.h"

/* All that it points to is the host's pool's. Release the lists with survey_free. */
struct survey {
    const char *program; /* its path, for the spec */
    const char *folder;  /* stands for the spec's: the current one, or the program's */

    struct list files;
    struct list optional_files;
    struct list search_path; /* the folders that PATH must list; empty if the default will do */
    struct list env;         /* NAME=VALUE */
    const char *memory;      /* or NULL */
    bool spawn;

    /* What else the build has to read: the runtime's own installation and settings. */
    struct list sources;
};

/* Takes what recipe_of_program made. False if there is no such program. */
bool survey_program(struct host *host, const struct recipe *recipe, struct survey *survey,
                    struct error *error);
void survey_free(struct survey *survey);

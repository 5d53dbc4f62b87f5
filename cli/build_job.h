/* One build from a spec into a file that has no name yet, as `build` and `verify --spec` need. */
#pragma once

#include <jansson.h>

#include "cli/options.h"
#include "image/build/build.h"
#include "image/build/draft.h"

struct build_job {
    struct recipe recipe;
    int folder;
    struct draft draft;
    struct built built;
    json_t *lock; /* what the image was built from, as a lock file has it */
};

#define BUILD_JOB_EMPTY ((struct build_job){.folder = -1, .draft.fd = -1})

/* The file lies in `folder`. It heeds --source and --pull. */
bool build_job_run(struct build_job *job, const char *spec, const struct options *options,
                   const char *folder, struct error *error);

/* It suits CLEANUP. */
void build_job_free(struct build_job *job);

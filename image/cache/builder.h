/*
 * What the launcher asks of the builder's two programs. Each call returns only when its program has
 * ended, and none is made while a task runs.
 */
#pragma once

#include "base/words.h"
#include "image/image.h"

/*
 * `cordon-cache spec|program NAME [SOURCE...]` finds or builds the image of the spec on its stdin,
 * or of a bare program. It answers with one message, whose type is an exit status: 0 with the
 * image's descriptor, or another with a sentence for the user.
 */
#define CACHE_FD_CHANNEL 3

/* `cordon-build trim-warm` has the folder of warm starts as its stdin, and makes them fit. */
#define WARM_TRIM_COMMAND "trim-warm"

/* Runs that. `failure` becomes the error if it exits with another status than 0. */
bool builder_run(const char *const *argv, int input, int output, const char *failure,
                 struct error *error);

/* Which image the operator means. */
struct image_request {
    const char *path;            /* a spec or an image, told apart by content; or NULL */
    const char *program;         /* without a path: a program of the host's, to make an image of */
    struct words sources;        /* more folders that a build may read */
    const struct digest *digest; /* the only one that is accepted; or NULL */
};

/*
 * Opens the image, which it has built first if need be. image->fd is read-only and close-on-exec.
 *
 * A failure must end the command. If the fault is the program's, it sets *status to STATUS_MISSING
 * or STATUS_CANNOT_RUN.
 */
bool builder_open_image(const struct image_request *request, struct image *image, int *status,
                        struct error *error);

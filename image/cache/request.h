/*
 * How the launcher gets an image. A built one it opens by itself. For anything else it starts
 * one of these, and waits until it has ended:
 *
 *   cordon-cache PATH CONTAINER PROGRAM PULL WANTED [SOURCE...]   with the spec, if any, on stdin
 *   cordon-cache keep-image FILE                                  with the image on stdin
 *
 * The words are those of a struct image_request, and an empty one is absent. The answer is one
 * message on CACHE_FD_CHANNEL, whose type is an exit status: 0, with an image's descriptor if one
 * was asked for, or another with a sentence for the user.
 */
#pragma once

#include "base/words.h"
#include "image/image.h"

#define CACHE_FD_CHANNEL 3
#define KEPT_ADD_COMMAND "keep-image"

/* Which image the operator means. The first of the three names that is not NULL decides. */
struct image_request {
    const char *path;      /* a spec or an image, told apart by content */
    const char *container; /* --image */
    const char *program;   /* the container's program, or else one of the host's */

    struct words sources;        /* more folders that a build may read */
    bool may_pull;               /* a spec's `base` */
    const struct digest *digest; /* the only one that is accepted; or NULL */

    /*
     * The image that a checkpoint or plan names, or NULL. If that has been kept, it is opened in
     * place of what the spec builds to now, provided that only cordon's own parts differ; and with
     * no name above, unconditionally. The caller still has to compare the digest that it gets.
     */
    const struct digest *earlier;
};

/*
 * Opens the image, which it has built first if need be. image->fd is read-only and close-on-exec.
 *
 * A failure must end the command. If the fault is the program's, it sets *status to STATUS_MISSING
 * or STATUS_CANNOT_RUN.
 */
bool builder_open_image(const struct image_request *request, struct image *image, int *status,
                        struct error *error);

/* The file `user` has been written, and names this image. If it came from a spec, it is kept. */
bool builder_keep_image(const struct image *image, const char *user, struct error *error);

/* A container image, as the members of an archive that has been unpacked. */
#pragma once

#include <jansson.h>

#include "image/base/unpack.h"

/* Whether an unpacked archive is a container image and not a root file system. */
bool container_is_image(struct tree_node *archive);

/*
 * Applies an image's layers to `root`, checking every digest. `tag` chooses among several images,
 * or is empty. Returns the image's settings, a new object, or NULL.
 */
json_t *container_unpack(struct unpacker *unpacker, struct tree_node *archive, const char *tag,
                         struct tree_node *root);

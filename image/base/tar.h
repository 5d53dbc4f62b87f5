/* Reading one tar archive, compressed or not, into the unpacker's tree. */
#pragma once

#include "image/base/unpack.h"

/* Unpacks a whole archive into `root`. */
bool tar_unpack(struct unpacker *unpacker, const struct extent *archive, struct tree_node *root);

/*
 * The same for a layer, whose hard links may also name files under `lower`. *digest becomes that of
 * the tar once it is decompressed, and the caller must check it: a layer may be empty, or end
 * without its padding, so only the digest shows that it is whole.
 */
bool tar_unpack_layer(struct unpacker *unpacker, const struct extent *archive,
                      struct tree_node *root, struct tree_node *lower, struct digest *digest);

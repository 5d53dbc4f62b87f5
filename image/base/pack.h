/* Every kind of base becomes one archive, so that the helper that unpacks it has one input. */
#pragma once

#include "image/base/skopeo.h"
#include "image/build/stage.h"

/*
 * Copies a file of the host's to `out`, or packs an OCI layout there, and gives the source its
 * digests. With -1 for `out` it only reads.
 */
bool pack_host_base(struct stage *stage, struct host_file *file, struct source *source, int out,
                    struct error *error);

/* Packs what skopeo has fetched, as an OCI layout. */
bool pack_fetched_base(struct stage *stage, int store, const struct fetched *fetched, int out,
                       struct error *error);

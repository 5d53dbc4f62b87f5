#include "image/build/extent.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/io.h"

#define PIECE_SIZE (256 * KIB)

bool extent_read(const struct extent *extent, void *out, size_t size, uint64_t offset)
{
    return offset <= extent->size && size <= extent->size - offset &&
           pread_exactly(extent->fd, out, size, extent->offset + offset);
}

bool extent_digest(const struct extent *extent, extent_sink *sink, void *context,
                   struct digest *digest, struct error *error)
{
    char *piece = xreallocarray(NULL, PIECE_SIZE, 1);
    struct sha256 hash = sha256_begin();
    bool ok = true;
    for (uint64_t done = 0; ok && done < extent->size; done += PIECE_SIZE) {
        size_t size = MIN(PIECE_SIZE, extent->size - done);
        ok = (extent_read(extent, piece, size, done) || fail_errno(error, "cannot read it")) &&
             (!sink || sink(context, piece, size));
        if (ok)
            sha256_add(&hash, piece, size);
    }
    free(piece);
    *digest = sha256_end(&hash);
    return ok;
}

#include "image/build/extent.h"

#include <errno.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"

#define PIECE_SIZE (256 * KIB)

bool extent_read(const struct extent *extent, void *out, size_t size, uint64_t offset)
{
    if (offset > extent->size || size > extent->size - offset)
        return false;
    return pread_exactly(extent->fd, out, size, extent->offset + offset);
}

bool extent_digest(const struct extent *extent, extent_sink *sink, void *context,
                   struct digest *digest, struct error *error)
{
    CLEANUP(free_text) char *piece = xreallocarray(NULL, PIECE_SIZE, 1);
    struct sha256 hash = sha256_begin();

    for (uint64_t done = 0; done < extent->size; done += PIECE_SIZE) {
        size_t size = MIN(PIECE_SIZE, extent->size - done);
        if (!extent_read(extent, piece, size, done))
            return fail_errno(error, "cannot read it");
        if (sink && !sink(context, piece, size))
            return false;
        sha256_add(&hash, piece, size);
    }

    *digest = sha256_end(&hash);
    return true;
}

bool extent_copy(const struct extent *extent, int out, uint64_t offset)
{
    /* Within one file system the kernel does it, and may share the blocks. */
    uint64_t done = 0;
    while (done < extent->size) {
        off_t from = (off_t)(extent->offset + done);
        off_t to = (off_t)(offset + done);
        ssize_t size = copy_file_range(extent->fd, &from, out, &to, extent->size - done, 0);
        if (size <= 0)
            break;
        done += (uint64_t)size;
    }

    CLEANUP(free_text) char *piece = xreallocarray(NULL, PIECE_SIZE, 1);
    for (; done < extent->size; done += PIECE_SIZE) {
        size_t size = MIN(PIECE_SIZE, extent->size - done);
        if (!extent_read(extent, piece, size, done))
            return false;
        if (!pwrite_all(out, piece, size, offset + done))
            return false;
    }
    return true;
}

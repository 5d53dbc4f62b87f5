/*
 * Verified reads of the root. A data block is good if its digest is in a good tree block, and a
 * tree block is good if its digest is in a good one above it, or in the manifest. Tree blocks are
 * fetched when first needed and kept, once checked, in a direct-mapped cache. A block that has left
 * the cache is checked again when it returns, so nothing is ever trusted for having been good once.
 */
#include <string.h>

#include "base/alloc.h"
#include "image/image.h"
#include "image/verity.h"

#define CACHE_SLOTS 251 /* a prime, and enough for 125 MiB of data */

/* Bytes read at once: few enough to be still in the CPU's cache when they are hashed. */
#define RUN_MAX (256 * KIB)

struct image_root {
    struct image image;
    struct verity_shape shape;
    uint64_t cached[CACHE_SLOTS]; /* the number of the tree block in each slot plus one, or 0 */
    struct digest slots[CACHE_SLOTS][VERITY_FANOUT];
};

struct image_root *image_root_new(const struct image *image)
{
    struct image_root *root = xcalloc(1, sizeof *root);
    root->image = *image;
    root->shape = verity_shape_of(image->manifest.sections[IMAGE_ROOT].size / IMAGE_BLOCK_SIZE);
    return root;
}

static bool block_matches(const void *block, const struct digest *expected)
{
    struct digest found = sha256_of(block, IMAGE_BLOCK_SIZE);
    return digest_equal(&found, expected);
}

/* Gives digest number `index` of a level. The level above the top is the manifest's one digest. */
static bool trusted_digest(struct image_root *root, unsigned level, uint64_t index,
                           struct digest *out, struct error *error)
{
    if (level == root->shape.level_count) {
        *out = root->image.manifest.sections[IMAGE_ROOT].digest;
        return true;
    }
    uint64_t block = root->shape.level_start[level] + index / VERITY_FANOUT;
    size_t slot = block % CACHE_SLOTS;
    if (root->cached[slot] != block + 1) {
        struct digest expected;
        if (!trusted_digest(root, level + 1, index / VERITY_FANOUT, &expected, error))
            return false;
        root->cached[slot] = 0;
        if (!image_pread(&root->image, root->slots[slot], IMAGE_BLOCK_SIZE,
                         root->image.tree_offset + block * IMAGE_BLOCK_SIZE, error))
            return false;
        if (!block_matches(root->slots[slot], &expected))
            return fail(error, "the image is damaged: block %lu of its hash tree is wrong", block);
        root->cached[slot] = block + 1;
    }
    *out = root->slots[slot][index % VERITY_FANOUT];
    return true;
}

static bool read_blocks(struct image_root *root, char *out, size_t size, uint64_t offset,
                        struct error *error)
{
    if (!image_pread(&root->image, out, size, root->image.offsets[IMAGE_ROOT] + offset, error))
        return false;
    for (size_t done = 0; done < size; done += IMAGE_BLOCK_SIZE) {
        uint64_t block = (offset + done) / IMAGE_BLOCK_SIZE;
        struct digest expected;
        if (!trusted_digest(root, 0, block, &expected, error))
            return false;
        if (!block_matches(out + done, &expected))
            return fail(error, "the image is damaged: block %lu of its root is wrong", block);
    }
    return true;
}

static bool read_range(struct image_root *root, char *out, size_t size, uint64_t offset,
                       struct error *error)
{
    uint64_t end = root->image.manifest.sections[IMAGE_ROOT].size;
    if (offset > end || size > end - offset)
        return fail(error, "a read goes past the end of the image's root");

    for (size_t step; size > 0; out += step, offset += step, size -= step) {
        size_t skip = offset % IMAGE_BLOCK_SIZE;
        if (skip == 0 && size >= IMAGE_BLOCK_SIZE) {
            step = MIN(size - size % IMAGE_BLOCK_SIZE, RUN_MAX);
            if (!read_blocks(root, out, step, offset, error))
                return false;
        } else {
            char block[IMAGE_BLOCK_SIZE];
            step = MIN(size, sizeof block - skip);
            if (!read_blocks(root, block, sizeof block, offset - skip, error))
                return false;
            memcpy(out, block + skip, step);
        }
    }
    return true;
}

bool image_root_read(struct image_root *root, void *out, size_t size, uint64_t offset,
                     struct error *error)
{
    if (read_range(root, out, size, offset, error))
        return true;
    memset(out, 0, size);
    return false;
}

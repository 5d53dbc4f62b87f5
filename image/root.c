/*
 * Verified reads of the root. A data block is good if its digest is in a good tree block, and a
 * tree block is good if its digest is in a good one above it, or in the manifest. Only the manifest
 * is trusted; the file may change between any two reads.
 *
 * Tree blocks are fetched when first needed and kept, once checked, in a direct-mapped cache. A
 * block that has left the cache is checked again when it returns, so nothing is ever trusted for
 * having been good once. Data blocks are not cached: each is checked every time it is read.
 */
#include "image/root.h"

#include <string.h>

#include "base/alloc.h"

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

static bool cache_tree_block(struct image_root *root, uint64_t block, const struct digest *expected,
                             struct error *error)
{
    size_t slot = block % CACHE_SLOTS;
    uint64_t offset = root->image.tree_offset + block * IMAGE_BLOCK_SIZE;

    /* The slot counts as empty for as long as it holds unchecked bytes. */
    root->cached[slot] = 0;
    if (!image_pread(&root->image, root->slots[slot], IMAGE_BLOCK_SIZE, offset, error))
        return false;

    struct digest found = sha256_of(root->slots[slot], IMAGE_BLOCK_SIZE);
    if (!digest_equal(&found, expected))
        return fail(error, "the image is damaged: block %lu of its hash tree is wrong", block);

    root->cached[slot] = block + 1;
    return true;
}

/*
 * Gives digest number `index` of a level. The level above the top is the manifest's one digest, so
 * the recursion is at most VERITY_LEVELS_MAX deep.
 */
static bool trusted_digest(struct image_root *root, unsigned level, uint64_t index,
                           struct digest *out, struct error *error)
{
    if (level == root->shape.level_count) {
        *out = root->image.manifest.sections[IMAGE_ROOT].digest;
        return true;
    }

    uint64_t block_in_level = index / VERITY_FANOUT;
    uint64_t block = root->shape.level_start[level] + block_in_level;
    size_t slot = block % CACHE_SLOTS;

    if (root->cached[slot] != block + 1) {
        struct digest expected;
        if (!trusted_digest(root, level + 1, block_in_level, &expected, error))
            return false;
        if (!cache_tree_block(root, block, &expected, error))
            return false;
    }

    *out = root->slots[slot][index % VERITY_FANOUT];
    return true;
}

static bool check_data_block(struct image_root *root, const char *bytes, uint64_t block,
                             struct error *error)
{
    struct digest expected;
    if (!trusted_digest(root, 0, block, &expected, error))
        return false;

    struct digest found = sha256_of(bytes, IMAGE_BLOCK_SIZE);
    /* Guard: block-digests */
    if (!digest_equal(&found, &expected))
        return fail(error, "the image is damaged: block %lu of its root is wrong", block);
    return true;
}

static bool read_blocks(struct image_root *root, char *out, uint64_t first, size_t count,
                        struct error *error)
{
    uint64_t offset = root->image.offsets[IMAGE_ROOT] + first * IMAGE_BLOCK_SIZE;
    if (!image_pread(&root->image, out, count * IMAGE_BLOCK_SIZE, offset, error))
        return false;

    for (size_t i = 0; i < count; i++)
        if (!check_data_block(root, out + i * IMAGE_BLOCK_SIZE, first + i, error))
            return false;
    return true;
}

/* Reads the start of the range: a run of whole blocks, or a part of one. Returns its size, or 0. */
static size_t read_piece(struct image_root *root, char *out, size_t size, uint64_t offset,
                         struct error *error)
{
    uint64_t first = offset / IMAGE_BLOCK_SIZE;
    size_t skip = offset % IMAGE_BLOCK_SIZE;

    if (skip == 0 && size >= IMAGE_BLOCK_SIZE) {
        size_t count = MIN(size, RUN_MAX) / IMAGE_BLOCK_SIZE;
        if (!read_blocks(root, out, first, count, error))
            return 0;
        return count * IMAGE_BLOCK_SIZE;
    }

    /* Only a whole block can be checked. */
    char block[IMAGE_BLOCK_SIZE];
    if (!read_blocks(root, block, first, 1, error))
        return 0;

    size_t part = MIN(size, sizeof block - skip);
    memcpy(out, block + skip, part);
    return part;
}

static bool read_range(struct image_root *root, char *out, size_t size, uint64_t offset,
                       struct error *error)
{
    uint64_t end = root->image.manifest.sections[IMAGE_ROOT].size;
    if (offset > end || size > end - offset)
        return fail(error, "a read goes past the end of the image's root");

    size_t done = 0;
    while (done < size) {
        size_t piece = read_piece(root, out + done, size - done, offset + done, error);
        if (piece == 0)
            return false;
        done += piece;
    }
    return true;
}

bool image_root_read(struct image_root *root, void *out, size_t size, uint64_t offset,
                     struct error *error)
{
    if (read_range(root, out, size, offset, error))
        return true;

    /* No unchecked byte stays where the guest could read it. */
    memset(out, 0, size);
    return false;
}

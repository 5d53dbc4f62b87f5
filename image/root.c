/*
 * Verified reads of the root. A data block is good if its digest is in a good tree block, and a
 * tree block is good if its digest is in a good one above it, or in the manifest. Tree blocks are
 * fetched when first needed and kept, once checked, in a direct-mapped cache. A block that has left
 * the cache is checked again when it returns, so nothing is ever trusted for having been good once.
 */
#include <endian.h>
#include <string.h>

#include "base/alloc.h"
#include "image/image.h"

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
        struct digest found = sha256_of(root->slots[slot], IMAGE_BLOCK_SIZE);
        if (!digest_equal(&found, &expected))
            return fail(error, "the image is damaged: block %lu of its hash tree is wrong", block);
        root->cached[slot] = block + 1;
    }
    *out = root->slots[slot][index % VERITY_FANOUT];
    return true;
}

/*
 * OpenSSL's routine for several messages at once, which is about twice as quick: one SHA-256 leaves
 * the CPU waiting on itself. Only the static library has it, and no header declares it, so it is
 * optional. Were its interface to change, good blocks would be refused, and no bad one accepted.
 */
#define LANES 8
struct lane {
    const void *bytes;
    int rounds; /* of SHA256_CBLOCK bytes each */
};
__attribute__((weak)) void sha256_multi_block(uint32_t state[8][LANES], const struct lane *lanes,
                                              int fours);

static void hash_side_by_side(const char *blocks, size_t count, struct digest *out)
{
    /* FIPS 180-4, 5.1.1: a one, zeros, and the length in bits. */
    static const uint8_t padding[SHA256_CBLOCK] = {0x80, [62] = IMAGE_BLOCK_SIZE * 8 >> 8};
    struct lane data[LANES] = {0}, ends[LANES] = {0};
    _Alignas(32) uint32_t state[8][LANES] = {0};
    struct sha256 fresh = sha256_begin();
    for (size_t i = 0; i < count; i++) {
        data[i] = (struct lane){blocks + i * IMAGE_BLOCK_SIZE, IMAGE_BLOCK_SIZE / SHA256_CBLOCK};
        ends[i] = (struct lane){padding, 1};
        for (size_t word = 0; word < 8; word++)
            state[word][i] = fresh.context.h[word];
    }
    sha256_multi_block(state, data, LANES / 4);
    sha256_multi_block(state, ends, LANES / 4);
    for (size_t i = 0; i < count; i++)
        for (size_t word = 0; word < 8; word++)
            memcpy(out[i].bytes + 4 * word, &(uint32_t){htobe32(state[word][i])}, 4);
}

static void hash_blocks(const char *blocks, size_t count, struct digest *out)
{
    size_t i = 0;
    for (; sha256_multi_block && i + 1 < count; i += LANES)
        hash_side_by_side(blocks + i * IMAGE_BLOCK_SIZE, MIN(count - i, LANES), out + i);
    for (; i < count; i++)
        out[i] = sha256_of(blocks + i * IMAGE_BLOCK_SIZE, IMAGE_BLOCK_SIZE);
}

static bool read_blocks(struct image_root *root, char *out, size_t size, uint64_t offset,
                        struct error *error)
{
    if (!image_pread(&root->image, out, size, root->image.offsets[IMAGE_ROOT] + offset, error))
        return false;
    struct digest found[RUN_MAX / IMAGE_BLOCK_SIZE];
    hash_blocks(out, size / IMAGE_BLOCK_SIZE, found);
    for (size_t i = 0; i < size / IMAGE_BLOCK_SIZE; i++) {
        uint64_t block = offset / IMAGE_BLOCK_SIZE + i;
        struct digest expected;
        if (!trusted_digest(root, 0, block, &expected, error))
            return false;
        /* Guard: block-digests */
        if (!digest_equal(&found[i], &expected))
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

/*
 * Verified reads of the root, made small: a block has 64 bytes and so two digests, the cache has
 * two slots, and the root up to eight blocks. The file may change between any two reads.
 *
 * Bound: IMAGE_BLOCK_SIZE = 64
 * Bound: CACHE_SLOTS = 2
 * Unwind: 4
 */
#include "tests/proofs/models/error.h"

#include "image/image.c"
#include "image/root.c"

#define BLOCKS_MAX 8

static struct image_root root;
static struct error error;
static uint64_t blocks_read, blocks_checked;
static bool digests_differed, was_cleared;

bool pread_exactly(int fd, void *bytes, size_t size, uint64_t offset)
{
    REQUIRE(is_writable(bytes, size) && size % IMAGE_BLOCK_SIZE == 0);
    blocks_read += size / IMAGE_BLOCK_SIZE;
    return any_bool();
}

struct digest sha256_of(const void *bytes, size_t size)
{
    REQUIRE(is_readable(bytes, size) && size == IMAGE_BLOCK_SIZE);
    return ANY(struct digest);
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
    bool is_equal = any_bool();
    digests_differed |= !is_equal;
    blocks_checked++;
    return is_equal;
}

void *xcalloc(size_t count, size_t size)
{
    return &root;
}

void *memcpy(void *to, const void *from, size_t size)
{
    REQUIRE(is_readable(from, size) && is_writable(to, size));
    return to;
}

void *memset(void *bytes, int value, size_t size)
{
    REQUIRE(is_writable(bytes, size));
    was_cleared = true;
    return bytes;
}

static uint64_t make_any_root(void)
{
    uint64_t blocks = any_between(1, BLOCKS_MAX);
    struct image image = {.tree_offset = ANY(uint32_t)};
    image.manifest.sections[IMAGE_ROOT].size = blocks * IMAGE_BLOCK_SIZE;
    image_root_new(&image);
    root.cached[0] = ANY(uint64_t);
    root.cached[1] = ANY(uint64_t);
    return blocks;
}

/*
 * The walk up the hash tree ends, and each block of it that is read is checked.
 *
 * Without: `cache_tree_block: if (!digest_equal(&found, expected))`
 */
void prove_tree(void)
{
    uint64_t blocks = make_any_root();
    struct digest digest;

    if (trusted_digest(&root, 0, any_up_to(blocks - 1), &digest, &error))
        CLAIM(blocks_checked == blocks_read && !digests_differed, "all that was read has matched");
}

bool contract_trusted_digest(struct image_root *asked, unsigned level, uint64_t index,
                             struct digest *out, struct error *set)
{
    REQUIRE(index < root.image.manifest.sections[IMAGE_ROOT].size / IMAGE_BLOCK_SIZE);
    return any_bool();
}

/*
 * A read of up to two blocks' worth, at any offset, gives only checked bytes, or else zeros.
 *
 * Contract: trusted_digest
 * Without: `check_data_block: if (!digest_equal(&found, &expected))`
 * Without: `if (offset > end || size > end - offset)`
 * Slow: it takes over two seconds
 */
void prove_read(void)
{
    make_any_root();
    size_t size = any_up_to(2 * IMAGE_BLOCK_SIZE - 1);

    if (image_root_read(&root, any_bytes(size), size, ANY(uint64_t), &error))
        CLAIM(blocks_checked == blocks_read && !digests_differed, "each block has matched");
    else
        CLAIM(was_cleared, "nothing unchecked is left");
}

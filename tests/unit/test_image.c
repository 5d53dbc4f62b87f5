/* The image format: sealing, lazy verification, and what a damaged or changing file gives. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "image/build/seal.h"
#include "image/root.h"
#include "tests/unit/unit.h"

#define BLOCK ((size_t)IMAGE_BLOCK_SIZE)

static struct error error;
static struct progress quiet;

static char pattern(uint64_t offset)
{
    return (char)(offset / BLOCK * 31 + offset % 251);
}

/* Only the first `filled` blocks hold the pattern. The rest are holes. */
static struct image make_image(uint64_t blocks, uint64_t filled)
{
    struct buffer sections[IMAGE_ROOT] = {{"table", 5, 0}, {"sources", 7, 0}, {"kernel", 6, 0}};
    struct image image;
    ck_assert(seal_begin(&image, memfd_create("image", 0), sections, &error));
    char *root = xcalloc(filled, BLOCK);
    for (size_t i = 0; i < filled * BLOCK; i++)
        root[i] = pattern(i);
    ck_assert(pwrite_all(image.fd, root, filled * BLOCK, image.offsets[IMAGE_ROOT]));
    ck_assert_int_eq(ftruncate(image.fd, (off_t)(image.offsets[IMAGE_ROOT] + blocks * BLOCK)), 0);
    free(root);
    ck_assert(seal_hash_root(&image, blocks * BLOCK, &quiet, &error));
    ck_assert(seal_finish(&image, sections, &error));
    return image;
}

static void flip(int fd, uint64_t offset)
{
    unsigned char byte;
    ck_assert(pread_exactly(fd, &byte, 1, offset));
    byte ^= (unsigned char)(1U << offset % 8);
    ck_assert(pwrite_all(fd, &byte, 1, offset));
}

static bool verifies(int fd)
{
    struct image image;
    return image_open(&image, fd, NULL, &error) && seal_verify(&image, &quiet, &error);
}

START_TEST(a_flip_in_any_byte_fails)
{
    struct image image = make_image(2, 2);
    ck_assert(verifies(image.fd));
    for (uint64_t offset = 0; offset < image.size; offset++) {
        if (offset > 256 && (offset + 8) % BLOCK > 24 && offset % 101)
            continue; /* the whole header, both ends of every block, and a sample between */
        flip(image.fd, offset);
        if (verifies(image.fd))
            ck_abort_msg("byte %lu is not covered", offset);
        flip(image.fd, offset);
    }
    ck_assert(verifies(image.fd));
}

START_TEST(the_length_and_the_digest_must_be_right)
{
    struct image made = make_image(3, 3), image;
    ck_assert(image_open(&image, made.fd, &made.digest, &error));
    ck_assert(!image_open(&image, made.fd, &(struct digest){{1}}, &error));
    ck_assert_int_eq(ftruncate(made.fd, (off_t)made.size + 1), 0);
    ck_assert(!image_open(&image, made.fd, NULL, &error));
    ck_assert_int_eq(ftruncate(made.fd, (off_t)made.size - 1), 0);
    ck_assert(!image_open(&image, made.fd, NULL, &error));
    ck_assert(strstr(error.text, "truncated"));
}

START_TEST(a_manifest_may_not_claim_any_size)
{
    static const uint64_t sizes[] = {0, IMAGE_ROOT_MAX + BLOCK, UINT64_MAX - BLOCK + 1, UINT64_MAX};
    struct image made = make_image(1, 1);
    for (size_t section = 0; section < IMAGE_SECTION_COUNT; section++)
        for (size_t i = 0; i < ARRAY_COUNT(sizes); i++) {
            struct image image = made;
            image.manifest.sections[section].size = sizes[i];
            ck_assert(!image_lay_out(&image, &error));
        }
    made.manifest.sections[IMAGE_ROOT].size = BLOCK + 1;
    ck_assert(!image_lay_out(&made, &error));
}

START_TEST(any_range_reads_back)
{
    static const uint64_t counts[] = {1, 2, VERITY_FANOUT, VERITY_FANOUT + 1, 300};
    size_t size = counts[_i] * BLOCK;
    struct image image = make_image(counts[_i], counts[_i]);
    struct image_root *root = image_root_new(&image);
    char *out = xcalloc(size, 1);
    unsigned seed = 1;
    for (int round = 0; round < 40; round++) {
        size_t offset = (size_t)rand_r(&seed) % size;
        size_t length = (size_t)rand_r(&seed) % (size - offset + 1);
        ck_assert(image_root_read(root, out, length, offset, &error));
        for (size_t i = 0; i < length; i++)
            if (out[i] != pattern(offset + i))
                ck_abort_msg("byte %zu is wrong", offset + i);
    }
    ck_assert(!image_root_read(root, out, 2, size - 1, &error));
    ck_assert(!image_root_read(root, out, 2, UINT64_MAX, &error));
    ck_assert(strstr(error.text, "past the end"));
    free(out);
    free(root);
}

START_TEST(a_block_that_was_good_is_checked_again)
{
    struct image image = make_image(4, 4);
    struct image_root *root = image_root_new(&image);
    char out[2 * BLOCK], zeros[sizeof out] = {0};
    ck_assert(image_root_read(root, out, sizeof out, 0, &error));
    flip(image.fd, image.offsets[IMAGE_ROOT] + BLOCK + 9);
    ck_assert(!image_root_read(root, out, sizeof out, 0, &error));
    ck_assert_mem_eq(out, zeros, sizeof out);
    ck_assert(!image_root_read(root, out, 1, BLOCK, &error));
    ck_assert(image_root_read(root, out, BLOCK, 2 * BLOCK, &error));
    free(root);
}

/* The tree has three levels, and more blocks than the reader's cache. */
START_TEST(a_block_forged_with_its_digest_is_refused_after_eviction)
{
    struct image image = make_image(300 * VERITY_FANOUT, 1);
    struct image_root *root = image_root_new(&image);
    char block[BLOCK];
    for (uint64_t leaf = 0; leaf < 300; leaf++)
        ck_assert(image_root_read(root, block, BLOCK, leaf * VERITY_FANOUT * BLOCK, &error));

    memset(block, 'x', BLOCK);
    struct digest digest = sha256_of(block, BLOCK);
    uint64_t leaves = verity_shape_of(300 * VERITY_FANOUT).level_start[0];
    ck_assert(pwrite_all(image.fd, block, BLOCK, image.offsets[IMAGE_ROOT]));
    ck_assert(pwrite_all(image.fd, &digest, sizeof digest, image.tree_offset + leaves * BLOCK));
    for (int attempt = 0; attempt < 2; attempt++) {
        ck_assert(!image_root_read(root, block, BLOCK, 0, &error));
        ck_assert(strstr(error.text, "hash tree"));
    }
    free(root);
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_flip_in_any_byte_fails);
    tcase_add_test(tests, the_length_and_the_digest_must_be_right);
    tcase_add_test(tests, a_manifest_may_not_claim_any_size);
    tcase_add_loop_test(tests, any_range_reads_back, 0, 5);
    tcase_add_test(tests, a_block_that_was_good_is_checked_again);
    tcase_add_test(tests, a_block_forged_with_its_digest_is_refused_after_eviction);
}

#include "image/build/seal.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "image/build/extent.h"
#include "image/root.h"

#define CHUNK_SIZE (VERITY_FANOUT * IMAGE_BLOCK_SIZE) /* what one tree block covers */

static bool put(const struct image *image, const void *bytes, size_t size, uint64_t offset,
                struct error *error)
{
    if (!pwrite_all(image->fd, bytes, size, offset))
        return fail_errno(error, "cannot write the image");
    return true;
}

bool seal_begin(struct image *image, int fd, const struct buffer sections[IMAGE_ROOT],
                struct error *error)
{
    *image = (struct image){
        .fd = fd,
        .manifest = {.magic = IMAGE_MAGIC, .version = IMAGE_VERSION, .machine = EM_X86_64},
    };
    for (size_t i = 0; i < IMAGE_ROOT; i++)
        image->manifest.sections[i].size = sections[i].size;

    /* The root is the last section, so its place does not depend on its size. */
    image->manifest.sections[IMAGE_ROOT].size = IMAGE_BLOCK_SIZE;
    return image_lay_out(image, error);
}

/* Hashes `count` blocks at `from` into the level at `to`. */
static bool write_level(const struct image *image, uint64_t from, uint64_t count, uint64_t to,
                        struct progress *progress, struct error *error)
{
    CLEANUP(free_text) char *chunk = xcalloc(1, CHUNK_SIZE);
    for (uint64_t done = 0; done < count; done += VERITY_FANOUT) {
        size_t blocks = MIN(VERITY_FANOUT, count - done);
        uint64_t offset = from + done * IMAGE_BLOCK_SIZE;
        if (!image_pread(image, chunk, blocks * IMAGE_BLOCK_SIZE, offset, error))
            return false;

        struct digest digests[VERITY_FANOUT] = {0};
        for (size_t i = 0; i < blocks; i++)
            digests[i] = sha256_of(chunk + i * IMAGE_BLOCK_SIZE, IMAGE_BLOCK_SIZE);
        if (!put(image, digests, sizeof digests, to + done * sizeof digests[0], error))
            return false;
        progress_show(progress, "hashing", done * 100 / count, "%");
    }
    return true;
}

bool seal_hash_root(struct image *image, uint64_t root_size, struct progress *progress,
                    struct error *error)
{
    image->manifest.sections[IMAGE_ROOT].size = root_size;
    if (!image_lay_out(image, error))
        return false;

    uint64_t from = image->offsets[IMAGE_ROOT];
    uint64_t count = root_size / IMAGE_BLOCK_SIZE;
    struct verity_shape shape = verity_shape_of(count);
    for (unsigned level = 0; level < shape.level_count; level++) {
        uint64_t to = image->tree_offset + shape.level_start[level] * IMAGE_BLOCK_SIZE;
        if (!write_level(image, from, count, to, progress, error))
            return false;
        from = to;
        count = shape.level_blocks[level];
    }

    char top[IMAGE_BLOCK_SIZE];
    if (!image_pread(image, top, sizeof top, from, error))
        return false;
    image->manifest.sections[IMAGE_ROOT].digest = sha256_of(top, sizeof top);
    return true;
}

bool seal_copy_root(struct image *image, const struct image *donor, struct error *error)
{
    image->manifest.sections[IMAGE_ROOT] = donor->manifest.sections[IMAGE_ROOT];
    if (!image_lay_out(image, error))
        return false;

    uint64_t start = donor->offsets[IMAGE_ROOT];
    const struct extent root_and_tree = {donor->fd, start, donor->size - start};
    if (!extent_copy(&root_and_tree, image->fd, image->offsets[IMAGE_ROOT]))
        return fail_errno(error, "cannot write the image");
    return true;
}

bool seal_finish(struct image *image, const struct buffer sections[IMAGE_ROOT], struct error *error)
{
    for (size_t i = 0; i < IMAGE_ROOT; i++) {
        image->manifest.sections[i].digest = sha256_of(sections[i].data, sections[i].size);
        if (!put(image, sections[i].data, sections[i].size, image->offsets[i], error))
            return false;
    }

    image->digest = sha256_of(&image->manifest, sizeof image->manifest);
    struct image_header header = {image->manifest, image->digest};
    return put(image, &header, sizeof header, 0, error);
}

/* From `offset` to the end of its block. */
static bool verify_padding(const struct image *image, uint64_t offset, struct error *error)
{
    char padding[IMAGE_BLOCK_SIZE];
    size_t size = ROUND_UP(offset, IMAGE_BLOCK_SIZE) - offset;
    if (!image_pread(image, padding, size, offset, error))
        return false;

    for (size_t i = 0; i < size; i++)
        if (padding[i] != 0)
            return fail(error, "the image is damaged: byte %lu should be zero", offset + i);
    return true;
}

/* Every tree block lies on the path to some data block, so reading all data checks them all. */
static bool verify_root(const struct image *image, struct progress *progress, struct error *error)
{
    struct image_root *root = image_root_new(image);
    CLEANUP(free_text) char *chunk = xcalloc(1, CHUNK_SIZE);
    uint64_t size = image->manifest.sections[IMAGE_ROOT].size;

    bool ok = true;
    for (uint64_t done = 0; ok && done < size; done += CHUNK_SIZE) {
        ok = image_root_read(root, chunk, MIN(CHUNK_SIZE, size - done), done, error);
        progress_show(progress, "verifying", done * 100 / size, "%");
    }
    free(root);
    return ok;
}

bool seal_verify(const struct image *image, struct progress *progress, struct error *error)
{
    if (!verify_padding(image, sizeof(struct image_header), error))
        return false;

    for (enum image_section i = 0; i < IMAGE_ROOT; i++) {
        CLEANUP(buffer_free) struct buffer bytes = {0};
        if (!image_read_section(image, i, &bytes, error))
            return false;
        if (!verify_padding(image, image->offsets[i] + bytes.size, error))
            return false;
    }
    return verify_root(image, progress, error);
}

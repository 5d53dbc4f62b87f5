/*
 * An image is a chain of digests. The image's own digest is that of the manifest, the manifest
 * holds one for each section, and the root's is the top of a hash tree (image/root.c). This file
 * follows the chain as far as the sections.
 *
 * Nothing in the file is trusted. Sizes are held to the format's limits before any arithmetic is
 * done with them, so no sum here can overflow.
 */
#include "image/image.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the manifest is read in place");
_Static_assert(sizeof(struct image_manifest) == 176, "the manifest has no padding");

static const struct {
    const char *name;
    uint64_t size_max;
} sections[IMAGE_SECTION_COUNT] = {
    [IMAGE_TABLE] = {"capability table", IMAGE_TABLE_MAX},
    [IMAGE_SOURCES] = {"source list", IMAGE_SOURCES_MAX},
    [IMAGE_KERNEL] = {"guest kernel", IMAGE_KERNEL_MAX},
    [IMAGE_ROOT] = {"root file system", IMAGE_ROOT_MAX},
};

struct verity_shape verity_shape_of(uint64_t data_blocks)
{
    struct verity_shape shape = {0};

    uint64_t blocks_below = data_blocks;
    while (blocks_below > 1) {
        blocks_below = ROUND_UP(blocks_below, VERITY_FANOUT) / VERITY_FANOUT;
        shape.level_blocks[shape.level_count] = blocks_below;
        shape.level_count++;
    }

    for (unsigned level = shape.level_count; level > 0; level--) {
        shape.level_start[level - 1] = shape.blocks;
        shape.blocks += shape.level_blocks[level - 1];
    }
    return shape;
}

bool image_has_magic(int fd)
{
    char magic[sizeof IMAGE_MAGIC - 1];
    if (!pread_exactly(fd, magic, sizeof magic, 0))
        return false;
    return memcmp(magic, IMAGE_MAGIC, sizeof magic) == 0;
}

bool image_pread(const struct image *image, void *out, size_t size, uint64_t offset,
                 struct error *error)
{
    if (pread_exactly(image->fd, out, size, offset))
        return true;
    if (errno == ENODATA)
        return fail(error, "the image is truncated: copy or build it again");
    return fail_errno(error, "cannot read the image");
}

bool image_lay_out(struct image *image, struct error *error)
{
    uint64_t offset = IMAGE_BLOCK_SIZE; /* the header has the first block to itself */
    for (size_t i = 0; i < IMAGE_SECTION_COUNT; i++) {
        uint64_t size = image->manifest.sections[i].size;
        if (size == 0 || size > sections[i].size_max)
            return fail(error, "the image's %s is empty, or above the limit of %llu MiB",
                        sections[i].name, sections[i].size_max / MIB);

        image->offsets[i] = offset;
        offset += ROUND_UP(size, IMAGE_BLOCK_SIZE);
    }

    uint64_t root_size = image->manifest.sections[IMAGE_ROOT].size;
    if (root_size % IMAGE_BLOCK_SIZE != 0)
        return fail(error, "the image is damaged: its root is not a whole number of blocks");

    struct verity_shape tree = verity_shape_of(root_size / IMAGE_BLOCK_SIZE);
    image->tree_offset = offset;
    image->size = offset + tree.blocks * IMAGE_BLOCK_SIZE;
    return true;
}

static bool check_format(const struct image_manifest *manifest, struct error *error)
{
    if (memcmp(manifest->magic, IMAGE_MAGIC, sizeof manifest->magic) != 0)
        return fail(error, "not a cordon image: make one with `cordon build`");
    if (manifest->version != IMAGE_VERSION)
        return fail(error, "the image has format %u, and this cordon reads %u: build it again",
                    manifest->version, IMAGE_VERSION);
    return true;
}

/* Two reads find the end, because the monitor's jail allows no other call on this file. */
static bool check_length(const struct image *image, struct error *error)
{
    char byte;
    if (!image_pread(image, &byte, 1, image->size - 1, error))
        return false;

    /* No digest would cover them. */
    if (pread(image->fd, &byte, 1, (off_t)image->size) != 0)
        return fail(error, "the image is damaged: there are bytes after its end");
    return true;
}

bool image_open(struct image *image, int fd, const struct digest *expected, struct error *error)
{
    *image = (struct image){.fd = fd};

    struct image_header header;
    if (!image_pread(image, &header, sizeof header, 0, error))
        return false;
    image->manifest = header.manifest;
    image->digest = sha256_of(&image->manifest, sizeof image->manifest);

    if (!check_format(&image->manifest, error))
        return false;
    if (!digest_equal(&image->digest, &header.digest))
        return fail(error, "the image is damaged: its manifest does not match its digest");

    /* Guard: pinned-digest */
    if (expected && !digest_equal(&image->digest, expected))
        return fail(error, "the image's digest is %s, not the expected %s",
                    digest_format(&image->digest).text, digest_format(expected).text);

    if (image->manifest.machine != EM_X86_64)
        return fail(error, "the image is for another architecture than x86-64");
    if (!image_lay_out(image, error))
        return false;
    return check_length(image, error);
}

bool image_copy_section(const struct image *image, enum image_section section, void *out,
                        struct error *error)
{
    size_t size = image->manifest.sections[section].size;
    if (!image_pread(image, out, size, image->offsets[section], error))
        return false;

    /* The copy is what is hashed, so a later change to the file changes nothing. */
    struct digest found = sha256_of(out, size);
    /* Guard: section-digests */
    if (!digest_equal(&found, &image->manifest.sections[section].digest))
        return fail(error, "the image is damaged: its %s does not match its digest",
                    sections[section].name);
    return true;
}

bool image_read_section(const struct image *image, enum image_section section, struct buffer *out,
                        struct error *error)
{
    size_t size = image->manifest.sections[section].size;
    char *room = buffer_reserve(out, size);
    if (!image_copy_section(image, section, room, error)) {
        buffer_commit(out, 0);
        return false;
    }

    buffer_commit(out, size);
    return true;
}

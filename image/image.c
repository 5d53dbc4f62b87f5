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
    uint64_t most;
} sections[IMAGE_SECTION_COUNT] = {
    [IMAGE_TABLE] = {"capability table", 4 * MIB},
    [IMAGE_SOURCES] = {"source list", IMAGE_SOURCES_MAX},
    [IMAGE_KERNEL] = {"guest kernel", IMAGE_KERNEL_MAX},
    [IMAGE_ROOT] = {"root file system", IMAGE_ROOT_MAX},
};

bool image_has_magic(int fd)
{
    char magic[sizeof IMAGE_MAGIC - 1];
    return pread_exactly(fd, magic, sizeof magic, 0) &&
           memcmp(magic, IMAGE_MAGIC, sizeof magic) == 0;
}

bool image_pread(const struct image *image, void *out, size_t size, uint64_t offset,
                 struct error *error)
{
    if (pread_exactly(image->fd, out, size, offset))
        return true;
    return errno == ENODATA ? fail(error, "the image is truncated: copy or build it again")
                            : fail_errno(error, "cannot read the image");
}

bool image_lay_out(struct image *image, struct error *error)
{
    uint64_t offset = IMAGE_BLOCK_SIZE;
    for (size_t i = 0; i < IMAGE_SECTION_COUNT; i++) {
        uint64_t size = image->manifest.sections[i].size;
        if (size == 0 || size > sections[i].most)
            return fail(error, "the image's %s is empty, or above the limit of %llu MiB",
                        sections[i].name, sections[i].most / MIB);
        image->offsets[i] = offset;
        offset += ROUND_UP(size, IMAGE_BLOCK_SIZE);
    }
    uint64_t root_size = image->manifest.sections[IMAGE_ROOT].size;
    if (root_size % IMAGE_BLOCK_SIZE)
        return fail(error, "the image is damaged: its root is not a whole number of blocks");
    image->tree_offset = offset;
    image->size = offset + verity_shape_of(root_size / IMAGE_BLOCK_SIZE).blocks * IMAGE_BLOCK_SIZE;
    return true;
}

bool image_open(struct image *image, int fd, const struct digest *expected, struct error *error)
{
    *image = (struct image){.fd = fd};
    const struct image_manifest *manifest = &image->manifest;
    struct image_header header;
    if (!image_pread(image, &header, sizeof header, 0, error))
        return false;
    image->manifest = header.manifest;
    image->digest = sha256_of(manifest, sizeof *manifest);

    if (memcmp(manifest->magic, IMAGE_MAGIC, sizeof manifest->magic) != 0)
        return fail(error, "not a cordon image: make one with `cordon build`");
    if (manifest->version != IMAGE_VERSION)
        return fail(error, "the image has format %u, and this cordon reads %u: build it again",
                    manifest->version, IMAGE_VERSION);
    if (!digest_equal(&image->digest, &header.digest))
        return fail(error, "the image is damaged: its manifest does not match its digest");
    /* Guard: pinned-digest */
    if (expected && !digest_equal(&image->digest, expected))
        return fail(error, "the image's digest is %s, not the expected %s",
                    digest_format(&image->digest).text, digest_format(expected).text);
    if (manifest->machine != EM_X86_64)
        return fail(error, "the image is for another architecture than x86-64");

    char last;
    if (!image_lay_out(image, error) || !image_pread(image, &last, 1, image->size - 1, error))
        return false;
    return pread(fd, &last, 1, (off_t)image->size) == 0 ||
           fail(error, "the image is damaged: there are bytes after its end");
}

bool image_copy_section(const struct image *image, enum image_section section, void *out,
                        struct error *error)
{
    size_t size = image->manifest.sections[section].size;
    if (!image_pread(image, out, size, image->offsets[section], error))
        return false;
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
    bool read = image_copy_section(image, section, buffer_reserve(out, size), error);
    buffer_commit(out, read ? size : 0);
    return read;
}

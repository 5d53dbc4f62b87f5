/*
 * The image's header and sections, for a file of any content that changes at any moment.
 *
 * Unwind: 6
 */
#include "tests/proofs/models/buffer.h"
#include "tests/proofs/models/copies.h"
#include "tests/proofs/models/error.h"

#include "image/image.c"

static unsigned digests_matched;
static size_t bytes_hashed;

bool pread_exactly(int fd, void *bytes, size_t size, uint64_t offset)
{
    REQUIRE(offset < COUNT_MAX);
    fill_with_anything(bytes, size);
    return any_status() == 0;
}

ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    REQUIRE(offset >= 0 && is_writable(bytes, size));
    return any_transfer(size);
}

struct digest sha256_of(const void *bytes, size_t size)
{
    REQUIRE(is_readable(bytes, size));
    bytes_hashed = size;
    return ANY(struct digest);
}

bool digest_equal(const struct digest *a, const struct digest *b)
{
    REQUIRE(is_readable(a, sizeof *a) && is_readable(b, sizeof *b));
    bool is_equal = any_bool();
    digests_matched += is_equal;
    return is_equal;
}

struct digest_text digest_format(const struct digest *digest)
{
    return ANY(struct digest_text);
}

/*
 * No size in a header overflows a sum, or gives the hash tree more levels than there is room for.
 *
 * Mutant: `|| size > sections[i].size_max` -> ``
 * Without: `if (expected && !digest_equal(&image->digest, expected))`
 */
void prove_header(void)
{
    struct image image;
    struct digest expected;
    struct error error;
    bool is_pinned = any_bool();

    if (!image_open(&image, ANY(int), is_pinned ? &expected : NULL, &error))
        return;

    size_t i = any_up_to(IMAGE_SECTION_COUNT - 1);
    uint64_t size = image.manifest.sections[i].size;
    CLAIM(size > 0 && size <= sections[i].size_max, "each section keeps to its limit");
    CLAIM(image.offsets[i] <= 2 * IMAGE_ROOT_MAX && image.tree_offset <= 2 * IMAGE_ROOT_MAX,
          "each lies at an offset that can be added to");
    CLAIM(digests_matched == 1U + is_pinned, "it has its own digest, and any that was pinned");
}

/*
 * A section is read only into its room, and is accepted only if all of it matches its digest.
 *
 * Without: `if (!digest_equal(&found, &image->manifest.sections[section].digest))`
 */
void prove_section(void)
{
    struct image image = ANY(struct image);
    enum image_section section = any_up_to(IMAGE_KERNEL);
    uint64_t size = image.manifest.sections[section].size;
    ASSUME(size <= sections[section].size_max && image.offsets[section] <= 2 * IMAGE_ROOT_MAX);
    struct buffer out = {0};
    struct error error;

    if (image_read_section(&image, section, &out, &error))
        CLAIM(out.size == size && bytes_hashed == size && digests_matched == 1,
              "it was checked whole");
}

/* Images, and the two ELF parsers: the builder's, and the monitor's for a guest kernel. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "boot/kernel.h"
#include "guest/abi/machine.h"
#include "image/build/elf.h"
#include "image/build/seal.h"
#include "image/root.h"
#include "tests/fuzz/fuzz.h"

#define ROOT_SIZE (130 * (size_t)IMAGE_BLOCK_SIZE) /* enough for a hash tree of two levels */

static const struct buffer sections[IMAGE_ROOT] = {
    {"table", 5, 0}, {"sources", 7, 0}, {"kernel", 6, 0}};
static struct image sealed;
static struct buffer original;

static void seal_once(void)
{
    struct error error;
    static uint32_t root[ROOT_SIZE / sizeof(uint32_t)];
    if (original.size)
        return;
    for (uint32_t i = 0; i < ARRAY_COUNT(root); i++)
        root[i] = i;
    REQUIRE(seal_begin(&sealed, file_of((struct input){0}), sections, &error));
    REQUIRE(pwrite_all(sealed.fd, root, sizeof root, sealed.offsets[IMAGE_ROOT]));
    REQUIRE(seal_hash_root(&sealed, sizeof root, &(struct progress){0}, &error));
    REQUIRE(seal_finish(&sealed, sections, &error));
    file_take(sealed.fd, &original);
}

static void read_image(const struct image *image, uint64_t offset, size_t size)
{
    struct error error;
    bool genuine = digest_equal(&image->digest, &sealed.digest);
    for (enum image_section section = 0; section < IMAGE_ROOT; section++) {
        struct buffer bytes = {0};
        if (image_read_section(image, section, &bytes, &error) && genuine)
            REQUIRE(same_bytes(&bytes, &sections[section]));
        buffer_free(&bytes);
    }
    struct image_root *root = image_root_new(image);
    char *bytes = xcalloc(size, 1);
    if (image_root_read(root, bytes, size, offset, &error) && genuine)
        REQUIRE(memcmp(bytes, original.data + sealed.offsets[IMAGE_ROOT] + offset, size) == 0);
    free(bytes);
    free(root);
}

/*
 * A read (offset:3 size:2), then changes to a good image (offset:3 size:1 bytes). The copy of the
 * digest is made right again, as a forger would. Under the true digest only true bytes are read.
 */
void fuzz_image(struct input input)
{
    seal_once();
    uint64_t offset = input_number(&input, 3);
    size_t size = input_number(&input, 2) + 1;
    int fd = file_of((struct input){original.data, original.size});
    while (input.size) {
        uint64_t at = input_number(&input, 3) % (original.size + 1);
        struct input bytes = input_bytes(&input, input_byte(&input));
        REQUIRE(pwrite_all(fd, bytes.data, bytes.size, at));
    }
    struct image_header header;
    REQUIRE(pread_exactly(fd, &header, sizeof header, 0));
    header.digest = sha256_of(&header.manifest, sizeof header.manifest);
    REQUIRE(pwrite_all(fd, &header, sizeof header, 0));

    struct image image;
    struct error error;
    if (image_open(&image, fd, NULL, &error))
        read_image(&image, offset, size);
    close(fd);
}

static bool is_in(struct input file, const char *text)
{
    return !text || memmem(file.data, file.size, text, strlen(text) + 1);
}

void fuzz_elf(struct input input)
{
    struct pool pool = {0};
    struct extent file = {.fd = file_of(input), .size = input.size};
    struct elf elf = elf_parse(&pool, &file);
    REQUIRE(is_in(input, elf.interpreter) && is_in(input, elf.soname));
    REQUIRE(is_in(input, elf.rpath) && is_in(input, elf.runpath));
    for (size_t i = 0; i < elf.needed_count; i++)
        REQUIRE(elf.needed[i] && is_in(input, elf.needed[i]));
    pool_free(&pool);
    close(file.fd);
}

void fuzz_kernel(struct input input)
{
    uint8_t ram[8 * KIB] = {0};
    struct kernel kernel;
    struct error error;
    if (!kernel_load(&kernel, input.data, input.size, ram, sizeof ram, &error))
        return;
    uint64_t end = kernel.end - MACHINE_RAM_BASE;
    REQUIRE(end <= sizeof ram);
    while (end < sizeof ram)
        REQUIRE(ram[end++] == 0);
}

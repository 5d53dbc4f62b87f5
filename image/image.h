/*
 * Reading an image, which docs/image.md describes. image/root.h reads its root file system.
 *
 * The file may be hostile, and may change at any moment. So each byte is copied once, checked in
 * the copy, and used from there. The only system call made here is pread.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "base/sha256.h"

#define IMAGE_MAGIC      "\211cordon\n"
#define IMAGE_VERSION    1
#define IMAGE_BLOCK_SIZE 4096

#define IMAGE_TABLE_MAX   (4 * MIB)
#define IMAGE_SOURCES_MAX (16 * MIB)
#define IMAGE_KERNEL_MAX  (32 * MIB)
#define IMAGE_ROOT_MAX    (1024 * GIB)

/* In the order of the file. The manifest comes before them, and the hash tree after. */
enum image_section {
    IMAGE_TABLE,   /* the capability table, as policy/table.h encodes it */
    IMAGE_SOURCES, /* JSON: {"version":1,"sources":[{"kind":…,"path":…,"digest":…},…]} */
    IMAGE_KERNEL,  /* an ELF file */
    IMAGE_ROOT,    /* EROFS; its digest is the root of the hash tree */
    IMAGE_SECTION_COUNT,
};

/* The first bytes of the file. Numbers are little-endian. */
struct image_manifest {
    char magic[sizeof IMAGE_MAGIC - 1];
    uint32_t version;
    uint32_t machine; /* as in an ELF header */
    struct {
        uint64_t size;
        struct digest digest;
    } sections[IMAGE_SECTION_COUNT];
};

/* The copy of the digest shows damage to the manifest. Only --digest shows who made the image. */
struct image_header {
    struct image_manifest manifest;
    struct digest digest;
};

/*
 * The shape of a dm-verity hash tree: format 1, SHA-256, 4 KiB blocks, no salt and no superblock.
 * Level 0 holds the digests of the data blocks, and each level above those of the one below, up to
 * a level of one block. The top level is stored first.
 */
#define VERITY_FANOUT     (IMAGE_BLOCK_SIZE / sizeof(struct digest))
#define VERITY_LEVELS_MAX 5 /* enough for 2^35 blocks, and EROFS has at most 2^32 */

struct verity_shape {
    unsigned level_count;
    uint64_t level_start[VERITY_LEVELS_MAX]; /* in blocks, from the start of the tree */
    uint64_t level_blocks[VERITY_LEVELS_MAX];
    uint64_t blocks;
};

struct verity_shape verity_shape_of(uint64_t data_blocks);

/* Plain data, with no padding. Only the descriptor needs releasing, and that is the caller's to
 * close. */
struct image {
    int fd;
    uint32_t is_cached;   /* it was built from a spec, and the operator has no file of it */
    struct digest digest; /* of the manifest, and so of everything */
    struct image_manifest manifest;
    uint64_t offsets[IMAGE_SECTION_COUNT];
    uint64_t tree_offset;
    uint64_t size;
};

/* Whether the file starts as an image does, which no spec can. */
bool image_has_magic(int fd);

/* Checks the manifest, the file's length, and the digest unless `expected` is NULL. */
bool image_open(struct image *image, int fd, const struct digest *expected, struct error *error);

/* Reads a section other than the root, and checks it. After a failure `out` must not be used. */
bool image_copy_section(const struct image *image, enum image_section section, void *out,
                        struct error *error);
/* The same, into an empty buffer, which stays empty on failure. The caller frees it either way. */
bool image_read_section(const struct image *image, enum image_section section, struct buffer *out,
                        struct error *error);

/* Works out the offsets and size from the manifest, which it holds to the format's limits. */
bool image_lay_out(struct image *image, struct error *error);

/* Reads bytes of the file, unchecked: for the rest of image/ only. */
bool image_pread(const struct image *image, void *out, size_t size, uint64_t offset,
                 struct error *error);

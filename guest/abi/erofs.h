/*
 * The part of EROFS that cordon writes, and so all that its guest has to read. Linux and
 * fsck.erofs read it too. Numbers are little-endian.
 *
 *   block 0          the superblock, at byte 1024
 *   then             file data
 *   meta_block on    inodes, the root first and siblings side by side; then the directories and
 *                    link targets that are too large to follow their inodes
 *
 * - Blocks are 4 KiB. There is no feature flag, checksum, compression or extended attribute.
 * - There are regular files, directories and symbolic links. Only what comes from a base image may
 *   also be a FIFO or a device file, of number 0, or have another owner than user and group 0.
 * - The root is a directory, or a regular file where an input is bound to a single file.
 * - Every inode has the 64-byte extended form, lies within one block, and starts at byte
 *   meta_block * EROFS_BLOCK_SIZE + nid * EROFS_SLOT_SIZE. Hard links share a nid.
 * - An inode's bytes are always contiguous. With EROFS_FORMAT_PLAIN they start at first_block and
 *   are padded with zeros to a whole block. With EROFS_FORMAT_INLINE they all follow the inode, in
 *   its block. A regular file is always plain. Files with equal contents may share blocks.
 * - A sparse file in an input or a volume also lists its holes, among the metadata. Their blocks
 * are there all the same, as zeros, so a reader that knows nothing of the list gets the same bytes.
 * - Each block of a directory (or its inline bytes) is an array of struct erofs_dirent and then
 *   their names, so the first name_offset gives the count. A name runs up to the next one. The last
 *   runs to a NUL, the end of the block or the end of the directory. Names are in strcmp order
 *   across the whole directory. "." and ".." are among them, and need not come first.
 */
#pragma once

#include <stdint.h>

#define EROFS_MAGIC        0xe0f5e1e2
#define EROFS_SUPER_OFFSET 1024
#define EROFS_BLOCK_BITS   12
#define EROFS_BLOCK_SIZE   4096
#define EROFS_SLOT_SIZE    32
#define EROFS_NAME_MAX     255
#define EROFS_TARGET_MAX   4095

struct erofs_super {
    uint32_t magic;
    uint8_t unused1[8]; /* a checksum, and compatible features */
    uint8_t block_bits;
    uint8_t extra_slots;
    uint16_t root_nid;
    uint64_t inodes;
    uint8_t unused2[12]; /* the time of the build */
    uint32_t blocks;
    uint32_t meta_block;
    uint8_t unused3[84]; /* extended attributes, a UUID, a label, incompatible features and more */
};

/* Bit 0 says that the inode is extended, and bits 1 to 3 are the data layout. */
#define EROFS_FORMAT_PLAIN  1
#define EROFS_FORMAT_INLINE 5

struct erofs_inode {
    uint16_t format;
    uint16_t xattr_count;
    uint16_t mode; /* as st_mode */
    uint16_t reserved;
    uint64_t size;
    uint32_t first_block;
    uint32_t number; /* unique, from 1 */
    uint32_t uid;
    uint32_t gid;
    int64_t mtime;
    uint32_t mtime_ns;
    uint32_t links;
    /* EROFS reserves these 16 bytes, and other readers pass over them. */
    uint64_t holes_offset; /* from the start of the disk, of a list of struct erofs_hole */
    uint32_t hole_count;
    uint32_t reserved2;
};

/* Blocks of a file, from `first` to before `end`. A list is in order, with data between any two. */
struct erofs_hole {
    uint32_t first, end;
};

#define EROFS_HOLES_MAX 8192 /* for one file. Any further ones are stored as zeros. */

#define EROFS_TYPE_FILE             1
#define EROFS_TYPE_DIRECTORY        2
#define EROFS_TYPE_CHARACTER_DEVICE 3
#define EROFS_TYPE_BLOCK_DEVICE     4
#define EROFS_TYPE_FIFO             5
#define EROFS_TYPE_SYMLINK          7

struct erofs_dirent {
    uint64_t nid;
    uint16_t name_offset; /* from the first dirent of this block */
    uint8_t type;
    uint8_t reserved;
} __attribute__((packed));

_Static_assert(sizeof(struct erofs_super) == 128, "on-disk layout");
_Static_assert(sizeof(struct erofs_inode) == 64, "on-disk layout");
_Static_assert(sizeof(struct erofs_dirent) == 12, "on-disk layout");

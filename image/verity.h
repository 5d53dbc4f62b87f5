/*
 * The shape of a dm-verity hash tree: format 1, SHA-256, 4 KiB blocks, no salt and no superblock.
 * Level 0 holds the digests of the data blocks, and each level above those of the one below, up to
 * a level of one block. The top level is stored first.
 */
#pragma once

#include "image/image.h"

#define VERITY_FANOUT     (IMAGE_BLOCK_SIZE / sizeof(struct digest))
#define VERITY_LEVELS_MAX 5 /* enough for 2^35 blocks, and EROFS has at most 2^32 */

struct verity_shape {
    unsigned level_count;
    uint64_t level_start[VERITY_LEVELS_MAX];
    uint64_t level_blocks[VERITY_LEVELS_MAX];
    uint64_t blocks;
};

static inline struct verity_shape verity_shape_of(uint64_t data_blocks)
{
    struct verity_shape shape = {0};
    for (uint64_t count = data_blocks; count > 1;) {
        count = (count + VERITY_FANOUT - 1) / VERITY_FANOUT;
        shape.level_blocks[shape.level_count++] = count;
    }
    for (unsigned level = shape.level_count; level-- > 0;) {
        shape.level_start[level] = shape.blocks;
        shape.blocks += shape.level_blocks[level];
    }
    return shape;
}

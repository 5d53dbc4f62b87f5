/* A queue of bytes, kept in pages that come and go with its contents. {0} is empty. */
#pragma once

#include "guest/mm/iter.h"

struct byte_block {
    struct byte_block *next;
    u32 start, end;
    u8 data[];
};

#define BYTE_BLOCK_CAPACITY (PAGE_SIZE - sizeof(struct byte_block))

struct bytes {
    struct byte_block *first, *last;
    size_t size;
};

/* These move up to `most` bytes and give the count, which is short as iter_take's is. */
size_t bytes_fill(struct bytes *queue, struct iter *in, size_t most);
size_t bytes_peek(const struct bytes *queue, size_t offset, struct iter *out, size_t most);
size_t bytes_drain(struct bytes *queue, struct iter *out, size_t most);

void bytes_append(struct bytes *queue, const void *data, size_t size);
/* Moves up to `most` bytes to kernel memory. */
size_t bytes_take(struct bytes *queue, void *data, size_t most);
/* Drops up to `most` bytes from the front; SIZE_MAX frees everything. */
void bytes_drop(struct bytes *queue, size_t most);

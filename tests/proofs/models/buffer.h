/* The contract of base/buffer.c. Sizes are kept exactly, and the content is arbitrary. */
#pragma once

#include "base/buffer.h"
#include "tests/proofs/proof.h"

#define BUFFER_SIZE_MAX (1ULL << 40)

static inline struct buffer any_buffer(uint64_t size_max)
{
    size_t size = any_up_to(size_max);
    return (struct buffer){.data = any_bytes(size + 1), .size = size, .capacity = size + 1};
}

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    REQUIRE(size <= BUFFER_SIZE_MAX && buffer->size <= BUFFER_SIZE_MAX);
    buffer->capacity = buffer->size + size + 1;
    return any_bytes(size);
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    REQUIRE(buffer->size + size < buffer->capacity);
    buffer->size += size;
    buffer->data = any_bytes(buffer->size + 1);
}

void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    REQUIRE(is_readable(bytes, size));
    buffer_reserve(buffer, size);
    buffer_commit(buffer, size);
}

/* Its callers pass literals, whose size CBMC knows. */
void buffer_append_text(struct buffer *buffer, const char *text)
{
    REQUIRE(is_readable(text, 1));
    buffer_append(buffer, text, __CPROVER_OBJECT_SIZE(text) - 1);
}

void buffer_free(struct buffer *buffer)
{
    *buffer = (struct buffer){0};
}

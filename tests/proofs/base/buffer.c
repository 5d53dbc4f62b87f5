/* A growing buffer, of up to 4 GiB. This is the contract in models/buffer.h. */
#include "tests/proofs/models/copies.h"
#include "tests/proofs/models/format.h"

#include "base/buffer.c"

void *xreallocarray(void *old, size_t count, size_t size)
{
    REQUIRE(size == 1);
    return any_bytes(count);
}

void free(void *memory)
{
    REQUIRE(__CPROVER_POINTER_OFFSET(memory) == 0);
}

size_t strlen(const char *text)
{
    return __CPROVER_OBJECT_SIZE(text) - 1;
}

static struct buffer any_sound_buffer(void)
{
    if (any_bool())
        return (struct buffer){0};
    size_t capacity = any_between(1, UINT32_MAX);
    return (struct buffer){any_bytes(capacity), any_up_to(capacity - 1), capacity};
}

/*
 * Each way to append stays within the buffer's memory, and leaves room for the NUL.
 *
 * Mutant: `buffer->size + size + 1;` -> `buffer->size + size;`
 * Slow: it takes over two seconds
 */
void prove_append(void)
{
    struct buffer buffer = any_sound_buffer();
    size_t before = buffer.size, size = any_up_to(INT32_MAX);
    formatted_length = (int)size;

    if (any_bool())
        buffer_append_text(&buffer, any_bytes(size + 1));
    else
        buffer_printf(&buffer, "%d", ANY(int));

    CLAIM(buffer.size == before + size && buffer.size < buffer.capacity, "it has grown by that");
    CLAIM(is_writable(buffer.data, buffer.capacity), "it has the memory that it says");
    buffer_free(&buffer);
}

/*
 * Looking for zeros reads only the range.
 *
 * Mutant: `first + 1, size - 1)` -> `first + 1, size)`
 */
void prove_zeros(void)
{
    size_t size = ANY(uint32_t);

    bytes_are_zeros(any_bytes(size), size);

    PROBE("it returns");
}

/* A view of bytes that are read from the front, with the size checked each time. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/macros.h"

struct piece {
    const char *data;
    size_t size;
};

/* Takes the first `size` bytes, or all if there are fewer. */
static inline struct piece piece_take(struct piece *piece, size_t size)
{
    struct piece front = {piece->data, MIN(size, piece->size)};
    *piece = (struct piece){piece->data + front.size, piece->size - front.size};
    return front;
}

/* Takes exactly `size` bytes, and copies them unless `out` is NULL. False if there are too few. */
static inline bool piece_read(struct piece *piece, void *out, size_t size)
{
    struct piece front = piece_take(piece, size);
    if (out)
        memcpy(out, front.data, front.size);
    return front.size == size;
}

/* Takes the first string of bytes that end in a NUL. Returns NULL if none are left. */
static inline const char *piece_take_string(struct piece *piece)
{
    return piece->size ? piece_take(piece, strlen(piece->data) + 1).data : NULL;
}

static inline bool piece_starts_with(struct piece piece, const char *prefix)
{
    return piece.size >= strlen(prefix) && memcmp(piece.data, prefix, strlen(prefix)) == 0;
}

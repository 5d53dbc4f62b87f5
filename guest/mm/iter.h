/* A cursor over the bytes of one read or write: user memory in any number of pieces, or kernel's.
 */
#pragma once

#include "guest/lib/types.h"

/* One transfer is cut to this, as on Linux. */
#define TRANSFER_MAX 0x7ffff000UL

/* A copy of the struct is a bookmark: assigning it back rewinds. */
struct iter {
    size_t left; /* in all; may be lowered to shorten the transfer */
    u64 address; /* of the current piece */
    size_t piece_left;
    uaddr next_piece; /* the rest of the application's iovec array */
    bool kernel;
};

struct iter iter_of_user(uaddr address, size_t size);
struct iter iter_of_kernel(void *bytes, size_t size);
/* Checks an array of struct iovec as readv does: 0, -EINVAL or -EFAULT. */
int iter_of_vector(struct iter *iter, uaddr vector, size_t count);

/*
 * Each moves up to `size` bytes and advances. The count is short when the iterator ends, or at a
 * bad address, which leaves `left` above zero. iter_put fills the buffer of a read; iter_take
 * drains that of a write. `bytes` must stay valid across an allocation (see mm/page.h).
 */
size_t iter_put(struct iter *iter, const void *bytes, size_t size);
size_t iter_take(struct iter *iter, void *bytes, size_t size);
size_t iter_put_zeros(struct iter *iter, size_t size);

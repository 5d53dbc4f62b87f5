/*
 * Moving along a span of up to two pieces, each of up to 255 bytes. Each operation ends, touches
 * only the pieces and the caller's bytes, and leaves a sound span of the right size.
 *
 * Bound: VIRTQ_SIZE_MAX = 2
 * Unwind: 3
 */
#include "tests/proofs/models/chain.h"

#include "devices/ram.c"

#define PIECE_MAX 255

/* Nothing here looks at what is copied. */
void *memcpy(void *to, const void *from, size_t size)
{
    REQUIRE(is_readable(from, size) && is_writable(to, size));
    return to;
}

/*
 * The one step of which taking and putting are made, for a piece of any size.
 *
 * Mutant: `MIN(first->iov_len, most)` -> `most`
 */
void prove_take_piece(void)
{
    uint64_t size = any_between(1, UINT32_MAX), others = ANY(uint32_t);
    struct iovec first = {guest_bytes(size), size};
    struct span span = {&first, (int)any_between(1, 1024), size + others};

    struct iovec taken = take_piece(&span, any_between(1, UINT64_MAX));

    CLAIM(taken.iov_len > 0 && is_readable(taken.iov_base, taken.iov_len),
          "it takes from the piece");
    CLAIM(is_readable(first.iov_base, first.iov_len), "the rest of the piece can be used");
    CLAIM((span.pieces == &first) == (first.iov_len > 0), "a piece goes when it is empty");
}

/*
 * Copying out of a span, or passing over its start.
 *
 * Without: `span_take: if (size > span->size)`
 * Solver: cadical
 * Slow: it adds up lengths
 */
void prove_take(void)
{
    struct span span = any_span_in(readable_pieces, PIECE_MAX);
    uint64_t before = span.size, size = any_up_to(2 * PIECE_MAX + 1);

    bool taken = span_take(&span, any_bool() ? any_bytes(size) : NULL, size);

    CLAIM(span_is_sound(&span), "what is left after taking is sound");
    CLAIM(span.size == (taken ? before - size : before), "it is shorter by what was taken");
}

/*
 * Copying into a span.
 *
 * Without: `span_put: if (size > span->size)`
 * Solver: cadical
 * Slow: it adds up lengths
 */
void prove_put(void)
{
    struct span span = any_span_in(writable_pieces, PIECE_MAX);
    uint64_t before = span.size, size = any_up_to(2 * PIECE_MAX + 1);

    bool put = span_put(&span, any_bytes(size), size);

    CLAIM(span_is_sound(&span), "what is left after putting is sound");
    CLAIM(span.size == (put ? before - size : before), "it is shorter by what was put");
}

/*
 * Cutting a span short.
 *
 * Without: `if (last->iov_len == 0)`
 */
void prove_truncate(void)
{
    struct span span = any_span_in(readable_pieces, PIECE_MAX);
    uint64_t before = span.size, size = ANY(uint64_t);

    span_truncate(&span, size);

    CLAIM(span_is_sound(&span) && span.size == MIN(before, size), "it is sound, and cut to size");
}

/* What virtq_peek promises of a chain. The devices' proofs start from any such chain. */
#pragma once

#include "devices/virtq.h"
#include "tests/proofs/models/ram.h"

/* Its pieces can be used, none is empty, and they add up to its size. */
static inline bool span_is_sound(const struct span *span)
{
    if (span->count < 0 || span->count > VIRTQ_SIZE_MAX)
        return false;

    uint64_t size = 0;
    for (int i = 0; i < VIRTQ_SIZE_MAX && i < span->count; i++) {
        struct iovec piece = span->pieces[i];
        if (piece.iov_len == 0 || piece.iov_len > UINT32_MAX)
            return false;
        if (!is_readable(piece.iov_base, piece.iov_len))
            return false;
        size += piece.iov_len;
    }
    return size == span->size;
}

/* `room` has VIRTQ_SIZE_MAX places. Those that the span does not use hold NULL. */
static inline struct span any_span_in(struct iovec *room, uint64_t piece_max)
{
    struct span span = {.pieces = room, .count = (int)any_up_to(VIRTQ_SIZE_MAX)};
    for (int i = 0; i < VIRTQ_SIZE_MAX; i++) {
        uint64_t size = any_between(1, piece_max);
        void *bytes = guest_bytes(size);
        room[i] = (struct iovec){i < span.count ? bytes : NULL, size};
        span.size += i < span.count ? size : 0;
    }
    return span;
}

static struct iovec readable_pieces[VIRTQ_SIZE_MAX], writable_pieces[VIRTQ_SIZE_MAX];

static inline struct virtq_chain any_chain(uint64_t piece_max)
{
    struct virtq_chain chain = {
        .readable = any_span_in(readable_pieces, piece_max),
        .writable = any_span_in(writable_pieces, piece_max),
    };
    ASSUME(chain.readable.size + chain.writable.size <= UINT32_MAX);
    return chain;
}

/*
 * Searches compressed bytes for a secret. The guest is to get the server's own bytes, since a
 * checksum may cover them, so nothing in them can be masked: an echo is a failure. They are let
 * through only once all that they unpack to has been cleared.
 */
#pragma once

#include <zlib.h>

#include "net/broker/echo/redact.h"

enum packing {
    PACKING_WRAPPED, /* gzip or zlib */
    PACKING_DEFLATE, /* those, or bare deflate, which some servers send under that name */
};

/* The caller sets the first two members, and zeroes the rest. */
struct packed {
    const struct secrets *secrets;
    enum packing packing;

    enum {
        PACKED_FIRST_BYTES, /* which show the format */
        PACKED_IN_STREAM,
        PACKED_AFTER_STREAM, /* gzip allows another */
    } state;
    z_stream inflater;
    struct redactor unpacked_search, own_search;

    struct buffer waiting;
    uint64_t unpacked_size;
    /* The first `packed` bytes that wait may go once `unpacked` bytes have been cleared. */
    struct {
        size_t packed;
        uint64_t unpacked;
    } mark;
};

/* Both append to `out` what may now go on, and return why the rest may not, or NULL. */
const char *packed_feed(struct packed *packed, struct piece input, struct buffer *out);
/* With `partial`, the bytes were only meant to be the first part of a stream. */
const char *packed_finish(struct packed *packed, bool partial, struct buffer *out);

void packed_free(struct packed *packed);

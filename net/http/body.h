/* Finds a message's body in the bytes that follow its head (RFC 9112 §6, §7.1). */
#pragma once

#include "net/http/head.h"

#define BODY_LINE_MAX (8 * KIB)

/* {0} is a body that runs until the stream ends. */
struct body {
    enum {
        BODY_TO_END,
        BODY_DATA,
        BODY_SIZE,
        BODY_CHUNK_END,
        BODY_TRAILER,
        BODY_DONE
    } state;
    bool chunked;
    uint64_t left;
};

struct body body_begin(const struct head *head);

/*
 * Takes bytes from the front of `input`, up to and with the next run of data, and sets `data` to
 * that run. It is empty if more must come, or the body is done. Trailers are dropped. Returns what
 * is wrong with the framing, or NULL.
 */
const char *body_decode(struct body *body, struct piece *input, struct piece *data);

/* Appends a body's next bytes, as they are or as one chunk. An empty chunk is the last. */
void body_append(struct buffer *out, struct piece data, bool chunked);

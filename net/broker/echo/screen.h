/*
 * Keeps a grant's secrets out of one response: its head and its body.
 *
 * Functions that return text return NULL on success. Otherwise it says why the response must be
 * withheld, as a clause about "it".
 */
#pragma once

#include "net/broker/echo/packed.h"
#include "net/http.h"

#define FRAME_HEADER_MAX 14

/* How a body is divided into messages. Nothing is held back past the end of one. */
enum framing {
    FRAMING_NONE,
    FRAMING_GRPC, /* also gRPC-Web and Connect */
    FRAMING_AWS_EVENTS,
    FRAMING_WEBSOCKET,
};

/* The caller sets `secrets`, and zeroes the rest. */
struct screen {
    const struct secrets *secrets;
    struct buffer out; /* what may go on. The caller empties it. */

    enum framing framing;
    uint8_t frame_header[FRAME_HEADER_MAX];
    size_t frame_header_size;
    uint64_t frame_left; /* of its payload */

    enum {
        SCREEN_PLAIN,
        SCREEN_PACKED_MESSAGE,
        SCREEN_PACKED_BODY,
        SCREEN_PACKED_RANGE, /* the first part of such a body */
    } mode;
    struct redactor plain;
    struct packed packed;
};

/* Finds from the head how the body is to be searched. Call it first. */
const char *screen_begin(struct screen *screen, const struct head *response);
/* Whether the body might have to be withheld after it has begun. */
bool screen_may_withhold(const struct screen *screen);

/* Masks a head in place, in one of the encodings of http.h. */
const char *screen_fields(struct screen *screen, char *bytes, size_t size);

/* Takes bytes from the front of `input`, no more than it can search in a few milliseconds. */
const char *screen_feed(struct screen *screen, struct piece *input);
const char *screen_finish(struct screen *screen);

/* Returns how many bytes have been masked since it was last called. */
uint64_t screen_take_masked(struct screen *screen);
void screen_free(struct screen *screen);

/*
 * Finds the secrets that a server sends back, in a stream of bytes, and masks them. Each byte of an
 * echo becomes "*", so lengths hold. docs/network.md says what this cannot catch.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "net/broker/echo/secrets.h"
#include "net/piece.h"

enum echo {
    ECHO_NONE,
    ECHO_MASKED,
    ECHO_TOO_SHORT, /* to be masked (SECRET_MASKED_MIN). The redactor lets nothing more through. */
};

/* The caller sets `secrets`, and zeroes the rest. */
struct redactor {
    const struct secrets *secrets;

    enum echo found; /* the worst so far */
    uint64_t masked; /* how many bytes it has changed */

    struct buffer text; /* the end of the stream so far */
    size_t released;    /* how much of that has gone on */
    struct buffer copy; /* what last went on, if it had to be changed */
};

/*
 * Both return what may now go on, which lasts until the next call. redactor_feed holds back an end
 * that could be the first part of any secret. redactor_finish takes the last bytes of a text or a
 * message, and holds nothing back; the next call begins another.
 */
struct piece redactor_feed(struct redactor *redactor, struct piece input);
struct piece redactor_finish(struct redactor *redactor, struct piece input);

size_t redactor_held(const struct redactor *redactor);
void redactor_free(struct redactor *redactor);

/* A stepped task's three streams, which are pipes to the launcher. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/loop.h"

/* Once this much has been gathered, the pipes are left unread. */
#define STREAMS_OUTPUT_MAX (16 * MIB)

struct streams_output {
    struct streams *streams;
    struct watch pipe;
    struct buffer bytes;
};

struct streams {
    int guest_ends[3];
    struct watch feed;
    struct buffer input;
    size_t fed;
    struct streams_output outputs[2];
    struct buffer marker; /* unless empty, it is looked for in each output */
    bool marker_seen;
    /* Called from the loop after bytes have moved. */
    void (*moved)(void *context);
    void *context;
};

bool streams_open(struct streams *streams, struct loop *loop, struct error *error);

/* Starts to write `input`. */
void streams_feed(struct streams *streams);
bool streams_are_fed(const struct streams *streams);
bool streams_are_full(const struct streams *streams);

/*
 * For when the guest stands still: moves all its output to `stdout` and `stderr` in the object, and
 * drops the marker and whatever input it has not read, whose size becomes `unread`. Returns whether
 * there was any output.
 */
bool streams_take(struct streams *streams, json_t *object);

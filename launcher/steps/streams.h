/*
 * A stepped guest's three streams, which are pipes to the launcher. Their bytes are only carried,
 * and searched for the client's marker and a notebook's marks. Nothing here parses them.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/loop.h"

struct streams {
    int guest_ends[3];
    struct watch pipes[3]; /* our ends */

    /* A step fills these two, and then calls streams_feed. */
    struct buffer input;
    struct buffer marker; /* unless empty, it is looked for in each output */

    size_t fed;       /* of the input */
    bool has_cells;   /* the program is a notebook: see streams.c */
    size_t cell_size; /* of the input, before it was framed */
    bool awaits_cell; /* the marker is the notebook's, and not the client's */
    struct buffer outputs[2];
    bool marker_seen;
};

bool streams_open(struct streams *streams, struct loop *loop, struct error *error);

/* For a notebook, before streams_feed. Without a marker, the step then ends with its cell. */
void streams_frame_cell(struct streams *streams);

/* Starts to pass the input on. The loop does the rest. */
void streams_feed(struct streams *streams);
bool streams_are_fed(const struct streams *streams);

/* Whether so much output has been gathered that the pipes are left unread. */
bool streams_are_full(const struct streams *streams);

/*
 * Moves all output to `stdout` and `stderr` in the object. Drops the marker and whatever input the
 * guest has not read, whose size becomes `unread`. Returns whether there was any output.
 */
bool streams_take(struct streams *streams, json_t *object);

void streams_close_input(struct streams *streams);

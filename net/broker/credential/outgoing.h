/* A request as it leaves: what was judged, with a Host and the grant's credential. */
#pragma once

#include "net/http.h"

struct outgoing {
    struct head head;
    struct piece body; /* if it is held whole */

    /* What the head and the body point to, where they differ from the request's. */
    char *texts[HEAD_FIELDS_OWN];
    size_t text_count;
    struct buffer body_copy;
};

/* Copies the head, and puts a Host first. */
void outgoing_init(struct outgoing *outgoing, const struct head *head, const char *authority,
                   struct piece body);

/* Takes an allocated text, which then lasts until it is wiped with the rest. Returns it. */
const char *outgoing_keep(struct outgoing *outgoing, char *text);
/* Replaces any header of that name with a copy of the value. */
void outgoing_set(struct outgoing *outgoing, const char *name, const char *value);

void outgoing_free(struct outgoing *outgoing);

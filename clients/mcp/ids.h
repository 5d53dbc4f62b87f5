/*
 * Finds the ids in a JSON-RPC message that cannot be parsed, such as one that holds half of a
 * surrogate pair or is too long to keep. A client waits for an answer with its id, and would take
 * an error without one for somebody else's. This follows only quotes and brackets, a piece at a
 * time.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#define IDS_MAX      64
#define IDS_TEXT_MAX 1024

/* {0} is the start of a message. */
struct id_scanner {
    size_t depth;
    bool is_batch;
    bool in_string, escaped;

    char member[IDS_TEXT_MAX]; /* the start of the request's present member, from its name on */
    size_t member_size;

    json_t *ids; /* an array, or NULL if none has been found */
};

void ids_scan(struct id_scanner *scanner, const char *bytes, size_t size);

/* Makes it ready for the next message. */
void ids_reset(struct id_scanner *scanner);

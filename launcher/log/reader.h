/* Reads an audit log, which anyone may have written, one checked record at a time. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/sha256.h"

enum log_state {
    LOG_RECORD,   /* there is a next record */
    LOG_FINISHED, /* every task in it has its end record */
    LOG_CUT,      /* intact as far as it goes, but a task has no end */
    LOG_BAD,
    LOG_UNREADABLE,
};

/* Start with zeros and `fd`. */
struct log_reader {
    int fd;
    struct buffer input;
    size_t used; /* of the input */

    uint64_t count;     /* of good records so far */
    struct digest head; /* the last one's hash */
    json_t *record;     /* the last one */
    json_t *start;      /* the last start record */
    bool in_task;
    uint64_t first_cut; /* the last record of the first task that had no end, or 0 */
};

/* With LOG_CUT, LOG_BAD and LOG_UNREADABLE the error says why, and where. */
enum log_state log_next(struct log_reader *reader, struct error *error);
void log_reader_free(struct log_reader *reader);

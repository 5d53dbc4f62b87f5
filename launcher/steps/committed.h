/* The writes that a rollback cannot undo. They are taken from the log's own records. */
#pragma once

#include <jansson.h>

/* {0} is ready for use. */
struct committed {
    json_t *unanswered; /* writes that were held, and have no outcome yet, by id */
    json_t *approved;   /* in order */
};

/* `step` is the number of the next checkpoint. */
void committed_note(struct committed *committed, const char *event, const json_t *record,
                    json_int_t step);

/* A new array of the writes that were approved after this checkpoint was taken. */
json_t *committed_since(const struct committed *committed, json_int_t step);

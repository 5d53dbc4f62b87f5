/*
 * The broker's channel to the launcher (net/launcher_protocol.h), and the log that lies behind it.
 * Each function takes the reference to the JSON that it sends. None heeds a fiber's cancellation.
 * If the launcher has gone, the process ends.
 */
#pragma once

#include <sys/queue.h>

#include "base/json.h"

/* {0} is ready for use. */
struct log {
    json_int_t last_record;
    LIST_HEAD(, log_waiter) waiters;
};

enum log_wait {
    LOG_AND_GO,
    LOG_AND_WAIT, /* until the record is in the log */
    LOG_AND_SYNC, /* and on the disk */
};

/* `file` goes with the message, or is -1. */
void launcher_send(json_t *message, int file);
/* Sets *file to the descriptor that came with the message, or -1. */
json_t *launcher_receive(int *file);

/* Answers an order with these members, which may be NULL, or with this error. */
void launcher_answer(const json_t *order, json_t *members, const char *error);

/* A "notice" in the record is not logged, but shown on the operator's stderr. */
void log_event(struct log *log, enum log_wait wait, const char *event, json_t *record);
/* Takes the launcher's word that a record is in the log. */
void log_acknowledge(struct log *log, json_int_t id);

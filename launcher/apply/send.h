/* Hands one write of a plan to the broker, as a gateway would (net/exchange.h). */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "launcher/task/life.h"

struct answer {
    uint16_t status;    /* the server's, or 0 if it gave none */
    bool not_sent;      /* the broker vouches that nothing left */
    struct buffer text; /* the start of the body, or why there is no answer */
};

/* Turns the task's loop until there is an answer, or the task has ended. */
void send_write(struct life *life, int exchanges, const json_t *write, struct answer *answer);

/* Keeps a write until the launcher has a verdict on it. */
#pragma once

#include "net/broker/request.h"

enum hold_result {
    HOLD_APPROVED, /* it is admitted, and is to be sent once */
    HOLD_PLANNED,  /* the verdict has its `plan_id` */
    HOLD_FAILED,
};

/* The request has been judged a write. */
enum hold_result hold_for_approval(struct request *request);

/* Both give a message of the launcher's to the write that it names. */
void hold_take_verdict(struct broker *broker, json_t *message);
void hold_take_dry_run(struct broker *broker, json_t *order);

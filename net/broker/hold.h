/* Keeps a write until the launcher has a verdict on it. */
#pragma once

#include "net/broker/request.h"

/*
 * The request has been judged a write. After a true it is admitted, and is to be sent once.
 * Otherwise it is planned, or its failure has been recorded.
 */
bool hold_for_approval(struct request *request);

/* Both give a message of the launcher's to the write that it names. */
void hold_take_verdict(struct broker *broker, json_t *message);
void hold_take_dry_run(struct broker *broker, json_t *order);

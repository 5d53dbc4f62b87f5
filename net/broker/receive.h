/*
 * Takes a request from the client, and puts it in the one form that is then judged, shown and sent.
 * After a false, each function but receive_head has recorded the request's failure.
 */
#pragma once

#include "net/broker/request.h"

/* Takes the client's REQUEST. False if it is malformed, which no honest client's is. */
bool receive_head(struct request *request);

/* Removes what the broker itself writes, and spells the target in its normal form. */
bool receive_normalise(struct request *request);

/* Sets `data` to the body's next bytes, or to none at its end. */
bool receive_body(struct request *request, struct piece *data);
/* Reads all of the body into the request, unless it is there already. */
bool receive_whole_body(struct request *request);

/* Denies the request if its body, whether held or yet to come, could override the method. */
bool receive_search_for_override(struct request *request);

/* What goes to the client: the messages of an answer, and the broker's own answers. */
#pragma once

#include "net/broker/request.h"

/* The guest may read as slowly as it likes. After a false, the request's failure is recorded. */
bool reply_head(struct request *request, struct piece encoded_head);
bool reply_data(struct request *request, struct piece data);
bool reply_end(struct request *request);

/*
 * Both end a request that its server has not answered in full, and tell the client why if they
 * still can. They return whether the connection can serve another request.
 */
bool reply_failure(struct request *request);
bool reply_planned(struct request *request);

/* Answers git's probe (net/git.h) as a server would. Nothing is sent. Returns as those two do. */
bool reply_to_probe(struct request *request);

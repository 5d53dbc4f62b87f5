/*
 * Passes on what a server says, as it comes, with the grant's secrets kept out of it. After a
 * false, the request's failure has been recorded.
 */
#pragma once

#include "net/broker/send.h"

/* Logs the answer's status, and gives the client its head and its body. */
bool relay_answer(struct transfer *transfer);

/* The same for a dry run, which keeps only the start of the body. False also if there is more. */
bool relay_to_buffer(struct transfer *transfer, struct buffer *body);

/*
 * Gives the client the opaque bytes of a tunnel, until the server ends its side. That either side
 * breaks off is false, but no failure.
 */
bool relay_tunnel(struct request *request);

/* Puts a request to its grant's rules (policy/decide.h), and reads as much of it as they need. */
#pragma once

#include "net/broker/request.h"

/*
 * After a true, the request's decision is a read or a write, and a write's body is held whole.
 * After a false, its failure has been recorded.
 */
bool judge_request(struct request *request);

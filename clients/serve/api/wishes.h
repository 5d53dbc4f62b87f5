/*
 * What a client asks of a new sandbox. Each member is either honoured or refused: none can widen
 * what the template grants, and none that restricts is ignored.
 */
#pragma once

#include "clients/serve/failure.h"
#include "clients/serve/sandbox/store.h"

/* Applies the body of a request to create one. The record holds what it would otherwise have. */
bool wishes_apply(json_t *request, struct record *record, struct failure *failure);

/* Reads `timeout`, which is in seconds. */
bool wishes_timeout(const json_t *request, int64_t *timeout_ms, struct failure *failure);

/* Reads a flag, and leaves *flag as it is if that is absent. */
bool wishes_flag(const json_t *request, const char *name, bool *flag, struct failure *failure);

/* Reads `allow_internet_access` from the request, and the rules in `network`. */
bool wishes_offline(const json_t *request, json_t *network, bool *is_offline,
                    struct failure *failure);

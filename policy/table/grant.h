/* The table's `grants`. No two may overlap, so a path or an endpoint has at most one grant. */
#pragma once

#include "policy/table/decode.h"

/* `json` is an object of at most TABLE_GRANTS_MAX members. */
bool decode_grants(struct decoder *decoder, json_t *json);

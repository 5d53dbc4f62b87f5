/* The table's `limits`. limits_lower, in policy/table.h, holds --limit to the same ranges. */
#pragma once

#include "policy/table/decode.h"

bool decode_limits(struct decoder *decoder, json_t *json);

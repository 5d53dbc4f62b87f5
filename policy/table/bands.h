/* The table's `bands`, `start_band` and `narrow`. */
#pragma once

#include "policy/table/decode.h"

/* `json` is the whole table, whose keys have had their types checked and its grants decoded. */
bool decode_bands(struct decoder *decoder, json_t *json);

/* A grant's `secret` or `identity`: how the broker is to add a credential, never the value itself.
 */
#pragma once

#include "policy/table/decode.h"

bool decode_secret(struct decoder *decoder, json_t *json, struct credential *credential);
bool decode_identity(struct decoder *decoder, json_t *json, struct credential *credential);

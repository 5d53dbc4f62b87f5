/* What a secret's file or command may hold (docs/commands.md). No error quotes any of it. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/*
 * Turns `text` into the bare value, in place. It is the value and white space, or a JSON object:
 * ours, or that of AWS's credential_process. *expires is in Unix seconds, as `now` is, or 0.
 */
bool secret_text_parse(struct buffer *text, int64_t now, int64_t *expires, struct error *error);

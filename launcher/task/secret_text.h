/* The text that a secret's source gives (docs/commands.md, "Secrets"). */
#pragma once

#include "base/error.h"

/*
 * Turns the text into the bare value, in place. It is the value and white space, or a JSON object:
 * ours, or that of AWS's credential_process. *expires is in Unix seconds, as `now` is, or 0. No
 * error quotes any of the text.
 */
bool secret_text_parse(struct buffer *text, int64_t now, int64_t *expires, struct error *error);

/*
 * A write, with its body, as a person is shown it. Whatever the guest or a server wrote is escaped,
 * cut into lines that the terminal need not wrap, and put behind a margin, so none of it can pass
 * for ours.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/buffer.h"

/* Unless `whole`, long parts are cut short and marked. Returns whether any was. */
bool prompt_text_write(struct buffer *out, const json_t *write, size_t columns, bool whole);

/* An audit record as people read it. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Appends a sentence, and under it each member that the sentence left out. All is escaped. */
void story_tell(struct buffer *out, const json_t *record);

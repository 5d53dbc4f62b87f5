/* From a spec's bytes, as editors save them, to UTF-8 that libyaml reads as a person would. */
#pragma once

#include "base/buffer.h"
#include "policy/spec/document.h"

/* Fills an empty buffer, which the caller frees. On failure `where` is set. */
bool spec_text_prepare(const void *bytes, size_t size, struct buffer *out, struct place *where,
                       struct error *error);

/*
 * After a syntax error on the line of `where`: looks there and above for what was pasted in from a
 * page or a chat, since that is then the likely cause. If it finds any, sets both and is true.
 */
bool spec_text_find_stray(const struct buffer *text, struct place *where, struct error *error);

struct place spec_text_place(const struct buffer *text, size_t offset);

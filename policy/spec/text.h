/* From a spec's bytes, as editors save them, to UTF-8 that libyaml reads as a person would. */
#pragma once

#include "base/buffer.h"
#include "policy/spec/document.h"

/* Fills an empty buffer, which the caller frees. On failure `where` is set. */
bool spec_text_prepare(const void *bytes, size_t size, struct buffer *out, struct place *where,
                       struct error *error);

struct place spec_text_place(const struct buffer *text, size_t offset);

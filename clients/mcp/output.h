/* From what a guest printed to the content of a tool's result. It is bytes in and JSON out. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

#define OUTPUT_TEXT_MAX        (32 * KIB) /* of each stream; the middle of more is left out */
#define OUTPUT_IMAGES_MAX      8
#define OUTPUT_IMAGE_BYTES_MAX (3 * MIB) /* together */

/*
 * Appends a text block for each stream that is not empty, headed by its name, and then the images.
 * An image is iTerm2's sequence on stdout: ESC ] 1337;File= ARGUMENTS : BASE64 BEL.
 */
void output_add(json_t *content, const struct buffer *out, const struct buffer *err);

/* Appends one such text block. */
void output_add_text(json_t *content, const char *name, const struct buffer *text);

/* By its first bytes; or NULL if it is no picture that clients show. */
const char *output_media_type(const struct buffer *image);
void output_add_image(json_t *content, const char *media_type, const struct buffer *image);

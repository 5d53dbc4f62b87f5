#include "clients/mcp/output.h"

#include <string.h>

#include "base/text.h"

#define IMAGE_START "\033]1337;File="

static bool has_at(const struct buffer *image, size_t offset, const char *magic)
{
    size_t size = strlen(magic);
    return image->size >= offset + size && memcmp(image->data + offset, magic, size) == 0;
}

const char *output_media_type(const struct buffer *image)
{
    if (has_at(image, 0, "\x89PNG\r\n\x1a\n"))
        return "image/png";
    if (has_at(image, 0, "\xff\xd8\xff"))
        return "image/jpeg";
    if (has_at(image, 0, "GIF87a") || has_at(image, 0, "GIF89a"))
        return "image/gif";
    if (has_at(image, 0, "RIFF") && has_at(image, 8, "WEBP"))
        return "image/webp";
    return NULL;
}

void output_add_image(json_t *content, const char *media_type, const struct buffer *image)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    base64_encode(&text, image->data, image->size);
    json_array_append_new(content, json_pack("{ss ss ss}", "type", "image", "mimeType", media_type,
                                             "data", text.data));
}

/* The image's place in the text is marked, or says why it was left out. */
static void take_image(const char *at, const char *end, json_t *images, size_t *room,
                       struct buffer *text)
{
    CLEANUP(buffer_free) struct buffer image = {0};
    const char *colon = memchr(at, ':', (size_t)(end - at)), *type = NULL;
    size_t size = colon ? (size_t)(end - colon - 1) : 0;
    if (colon && base64_decode(&image, colon + 1, size))
        type = output_media_type(&image);
    if (!type) {
        buffer_append_text(text, "[not a PNG, JPEG or GIF]");
    } else if (json_array_size(images) == OUTPUT_IMAGES_MAX || image.size > *room) {
        buffer_append_text(text, "[image left out: too many or too large]");
    } else {
        *room -= image.size;
        output_add_image(images, type, &image);
        buffer_printf(text, "[image %zu]", json_array_size(images));
    }
}

static void split_images(const struct buffer *stream, struct buffer *text, json_t *images)
{
    const char *at = stream->data, *end = at + stream->size;
    size_t room = OUTPUT_IMAGE_BYTES_MAX;
    for (;;) {
        const char *start = memmem(at, (size_t)(end - at), IMAGE_START, strlen(IMAGE_START));
        const char *bell = start ? memchr(start, '\a', (size_t)(end - start)) : NULL;
        if (!bell)
            break;

        buffer_append(text, at, (size_t)(start - at));
        take_image(start, bell, images, &room, text);
        at = bell + 1;
    }
    buffer_append(text, at, (size_t)(end - at));
}

/* Lines and tabs stay. Other controls, invisible characters and what is not UTF-8 are escaped. */
static void append_escaped(struct buffer *out, const char *bytes, size_t size)
{
    /* Guard: escaped-output */
    size_t start = 0;
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == '\n' || bytes[i] == '\t') {
            text_escape(out, bytes + start, i - start);
            buffer_append(out, bytes + i, 1);
            start = i + 1;
        }
    }
    text_escape(out, bytes + start, size - start);
}

static size_t character_start(const char *bytes, size_t index)
{
    for (int back = 0; back < 3 && (bytes[index] & 0xc0) == 0x80; back++)
        index--;
    return index;
}

void output_add_text(json_t *content, const char *name, const struct buffer *text)
{
    CLEANUP(buffer_free) struct buffer block = {0};
    size_t tail = 0;
    buffer_printf(&block, "%s:\n", name);
    if (text->size > OUTPUT_TEXT_MAX) {
        size_t head = character_start(text->data, OUTPUT_TEXT_MAX / 2);
        tail = character_start(text->data, text->size - OUTPUT_TEXT_MAX / 2);
        append_escaped(&block, text->data, head);
        buffer_printf(&block, "\n[%zu bytes left out]\n", tail - head);
    }
    append_escaped(&block, text->data + tail, text->size - tail);
    json_array_append_new(content, json_pack("{ss ss}", "type", "text", "text", block.data));
}

void output_add(json_t *content, const struct buffer *out, const struct buffer *err)
{
    json_auto_t *images = json_array();
    if (out->size) {
        CLEANUP(buffer_free) struct buffer text = {0};
        split_images(out, &text, images);
        output_add_text(content, "stdout", &text);
    }
    if (err->size)
        output_add_text(content, "stderr", err);
    json_array_extend(content, images);
}

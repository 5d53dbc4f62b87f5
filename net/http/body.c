#include "net/http/body.h"

#include <ctype.h>
#include <stdlib.h>

struct body body_begin(const struct head *head)
{
    if (head->chunked)
        return (struct body){BODY_SIZE, .chunked = true};
    if (head->length > 0)
        return (struct body){BODY_DATA, .left = (uint64_t)head->length};
    return (struct body){.state = head->length == HTTP_UNKNOWN_LENGTH ? BODY_TO_END : BODY_DONE};
}

/* The line ends in a line feed. */
static const char *decode_line(struct body *body, struct piece line)
{
    if (line.size < 2 || line.data[line.size - 2] != '\r')
        return "a line of a chunked body does not end in CR LF";
    size_t size = line.size - 2;
    if (!http_is_text(line.data, size))
        return "a line of a chunked body has a control character";

    if (body->state == BODY_CHUNK_END) {
        body->state = BODY_SIZE;
        return size ? "a chunk is longer than it says" : NULL;
    }
    if (body->state == BODY_TRAILER) {
        body->state = size ? BODY_TRAILER : BODY_DONE;
        return NULL;
    }
    size_t digits = 0;
    while (isxdigit((unsigned char)line.data[digits]))
        digits++;
    if (!digits || digits > 16 || (digits < size && line.data[digits] != ';'))
        return "the size of a chunk is not a hexadecimal number";
    body->left = strtoull(line.data, NULL, 16);
    body->state = body->left ? BODY_DATA : BODY_TRAILER;
    return NULL;
}

const char *body_decode(struct body *body, struct piece *input, struct piece *data)
{
    *data = (struct piece){input->data, 0};
    while (body->state != BODY_TO_END && body->state != BODY_DATA) {
        if (body->state == BODY_DONE)
            return NULL;
        const char *end = memchr(input->data, '\n', MIN(input->size, BODY_LINE_MAX));
        if (!end)
            return input->size < BODY_LINE_MAX ? NULL : "a line of a chunked body is too long";
        const char *problem = decode_line(body, piece_take(input, (size_t)(end + 1 - input->data)));
        if (problem)
            return problem;
    }
    *data = piece_take(input, body->state == BODY_TO_END ? SIZE_MAX : body->left);
    if (body->state == BODY_DATA && !(body->left -= data->size))
        body->state = body->chunked ? BODY_CHUNK_END : BODY_DONE;
    return NULL;
}

void body_append(struct buffer *out, struct piece data, bool chunked)
{
    if (chunked)
        buffer_printf(out, "%zx\r\n", data.size);
    buffer_append(out, data.data, data.size);
    buffer_append_text(out, chunked ? "\r\n" : "");
}

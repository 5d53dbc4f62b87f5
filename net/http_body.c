/* The part of http.h that frames bodies. */
#include <stdlib.h>

#include "net/http.h"

#define CHUNK_DIGITS_MAX 16

struct body body_begin(const struct head *head)
{
    if (head->chunked)
        return (struct body){.state = BODY_SIZE, .chunked = true};
    if (head->length > 0)
        return (struct body){.state = BODY_DATA, .left = (uint64_t)head->length};
    if (head->length == HTTP_UNKNOWN_LENGTH)
        return (struct body){.state = BODY_TO_END};
    return (struct body){.state = BODY_DONE};
}

/* A CR follows the line. Extensions, after a ";", are ignored (RFC 9112 §7.1.1). */
static const char *decode_chunk_size(struct body *body, struct piece line)
{
    size_t digits = strspn(line.data, "0123456789abcdefABCDEF");
    const char *after = line.data + digits;
    bool ends_well = digits == line.size || after[strspn(after, " \t")] == ';';
    if (!digits || digits > CHUNK_DIGITS_MAX || !ends_well)
        return "the size of a chunk is not a hexadecimal number";

    body->left = strtoull(line.data, NULL, 16);
    body->state = body->left ? BODY_DATA : BODY_TRAILER;
    return NULL;
}

/* The line ends in a line feed. */
static const char *decode_line(struct body *body, struct piece line)
{
    if (line.size < 2 || line.data[line.size - 2] != '\r')
        return "a line of a chunked body does not end in CR LF";
    line.size -= 2;
    if (!http_is_text(line.data, line.size))
        return "a line of a chunked body has a control character";

    if (body->state == BODY_SIZE)
        return decode_chunk_size(body, line);
    if (body->state == BODY_TRAILER) {
        body->state = line.size ? BODY_TRAILER : BODY_DONE;
        return NULL;
    }

    body->state = BODY_SIZE;
    return line.size ? "a chunk is longer than it says" : NULL;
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

    if (body->state == BODY_TO_END) {
        *data = piece_take(input, input->size);
        return NULL;
    }
    *data = piece_take(input, body->left);
    body->left -= data->size;
    if (!body->left)
        body->state = body->chunked ? BODY_CHUNK_END : BODY_DONE;
    return NULL;
}

void body_append(struct buffer *out, struct piece data, bool chunked)
{
    if (chunked)
        buffer_printf(out, "%zx\r\n", data.size);
    buffer_append(out, data.data, data.size);
    if (chunked)
        buffer_append_text(out, "\r\n");
}

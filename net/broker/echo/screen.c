#include "net/broker/echo/screen.h"

#define PACKED_STEP (4 * KIB) /* which may unpack to a thousand times as much */

static const char too_short[] = "it contains the grant's secret, which has under 16 bytes and so "
                                "may be there by chance; use a longer secret";
static const char unknown_coding[] =
    "it is compressed in a way that cannot be searched for the secret";

static bool starts_with(const char *text, const char *prefix)
{
    return text && strncasecmp(text, prefix, strlen(prefix)) == 0;
}

static enum framing framing_of(const struct head *response)
{
    const char *type = head_find(response, "Content-Type");
    if (strcmp(response->status, "101") == 0)
        return FRAMING_WEBSOCKET;
    if (starts_with(type, "application/grpc-web-text"))
        return FRAMING_NONE;
    if (starts_with(type, "application/grpc") || starts_with(type, "application/connect+"))
        return FRAMING_GRPC;
    if (starts_with(type, "application/vnd.amazon.eventstream"))
        return FRAMING_AWS_EVENTS;
    return FRAMING_NONE;
}

static bool word_is(struct piece word, const char *text)
{
    return word.size == strlen(text) && strncasecmp(word.data, text, word.size) == 0;
}

/* Counts the codings in a list that change the bytes, and notes the last. */
static void count_codings(const char *list, size_t *count, struct piece *last)
{
    for (const char *at = list; *at; at += strspn(at, ", \t")) {
        struct piece word = {at, strcspn(at, ", \t")};
        at += word.size;

        /* S3 keeps "aws-chunked" from an upload, but serves the object without that framing. */
        if (!word.size || word_is(word, "identity") || word_is(word, "aws-chunked"))
            continue;
        *last = word;
        ++*count;
    }
}

static const char *choose_mode(struct screen *screen, const struct head *response)
{
    size_t count = 0;
    struct piece coding = {0};
    for (size_t i = 0; i < response->count; i++)
        if (strcasecmp(response->fields[i].name, "Content-Encoding") == 0)
            count_codings(response->fields[i].value, &count, &coding);
    if (!count)
        return NULL;

    bool deflate = word_is(coding, "deflate");
    if (count > 1 || !(deflate || word_is(coding, "gzip") || word_is(coding, "x-gzip")))
        return unknown_coding;
    screen->packed.packing = deflate ? PACKING_DEFLATE : PACKING_WRAPPED;
    screen->framing = FRAMING_NONE;

    /* A range from the middle cannot be unpacked, so it is searched as it is. */
    if (strcmp(response->status, "206") != 0)
        screen->mode = SCREEN_PACKED_BODY;
    else if (starts_with(head_find(response, "Content-Range"), "bytes 0-"))
        screen->mode = SCREEN_PACKED_RANGE;
    return NULL;
}

const char *screen_begin(struct screen *screen, const struct head *response)
{
    screen->plain.secrets = screen->secrets;
    screen->packed.secrets = screen->secrets;
    if (!screen->secrets->count)
        return NULL;

    screen->framing = framing_of(response);
    if (response->length == HTTP_NO_BODY || response->length == 0)
        return NULL;
    return choose_mode(screen, response);
}

bool screen_may_withhold(const struct screen *screen)
{
    const struct secrets *secrets = screen->secrets;
    return secrets->count &&
           (screen->mode != SCREEN_PLAIN || secrets->shortest < SECRET_MASKED_MIN);
}

const char *screen_fields(struct screen *screen, char *bytes, size_t size)
{
    CLEANUP(redactor_free) struct redactor redactor = {.secrets = screen->secrets};
    struct piece clean = redactor_finish(&redactor, (struct piece){bytes, size});
    if (redactor.found == ECHO_TOO_SHORT)
        return too_short;

    if (redactor.masked)
        memcpy(bytes, clean.data, size);
    screen->plain.masked += redactor.masked;
    return NULL;
}

static const char *pass_plain(struct screen *screen, struct piece bytes, bool last)
{
    struct piece clean =
        last ? redactor_finish(&screen->plain, bytes) : redactor_feed(&screen->plain, bytes);
    if (screen->plain.found == ECHO_TOO_SHORT)
        return too_short;

    buffer_append(&screen->out, clean.data, clean.size);
    return NULL;
}

/* Passes on bytes of a body or a message. `last` if they end it. */
static const char *pass(struct screen *screen, struct piece bytes, bool last)
{
    if (screen->mode == SCREEN_PLAIN)
        return pass_plain(screen, bytes, last);

    const char *problem = packed_feed(&screen->packed, bytes, &screen->out);
    if (problem || !last)
        return problem;
    problem = packed_finish(&screen->packed, screen->mode == SCREEN_PACKED_RANGE, &screen->out);

    packed_free(&screen->packed);
    screen->packed = (struct packed){.secrets = screen->secrets};
    screen->mode = SCREEN_PLAIN;
    return problem;
}

static uint64_t read_big_endian(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | bytes[i];
    return value;
}

/* RFC 6455 §5.2 */
static bool parse_websocket_header(const uint8_t *header, size_t size, uint64_t *payload_size)
{
    if (size < 2)
        return false;

    *payload_size = header[1] & 0x7f;
    size_t extension = 0;
    if (*payload_size >= 126)
        extension = *payload_size == 126 ? 2 : 8;
    size_t mask_size = header[1] & 0x80 ? 4 : 0;
    if (size < 2 + extension + mask_size)
        return false;

    if (extension)
        *payload_size = read_big_endian(header + 2, extension);
    return true;
}

/* Returns whether the frame's header is whole, and if so notes how much follows it. */
static bool parse_frame_header(struct screen *screen)
{
    const uint8_t *header = screen->frame_header;
    size_t size = screen->frame_header_size;

    if (screen->framing == FRAMING_WEBSOCKET) {
        uint64_t payload_size;
        if (!parse_websocket_header(header, size, &payload_size))
            return false;
        screen->frame_left = payload_size;
    } else if (screen->framing == FRAMING_GRPC && size == 5) {
        screen->frame_left = read_big_endian(header + 1, 4);
    } else if (screen->framing == FRAMING_AWS_EVENTS && size == 4) {
        screen->frame_left = MAX(read_big_endian(header, 4), 4) - 4; /* it counts itself */
    } else {
        return false;
    }
    return true;
}

/* A header is searched too, in case the server does not frame the body as it says. */
static const char *feed_frame_header(struct screen *screen, struct piece *input)
{
    struct piece byte = piece_take(input, 1);
    screen->frame_header[screen->frame_header_size++] = (uint8_t)byte.data[0];
    if (!parse_frame_header(screen))
        return pass_plain(screen, byte, false);
    screen->frame_header_size = 0;

    bool compressed = screen->framing == FRAMING_GRPC && (screen->frame_header[0] & 1);
    if (compressed && screen->frame_left)
        screen->mode = SCREEN_PACKED_MESSAGE;
    return pass_plain(screen, byte, compressed || !screen->frame_left);
}

const char *screen_feed(struct screen *screen, struct piece *input)
{
    size_t step = screen->mode == SCREEN_PLAIN ? input->size : PACKED_STEP;
    if (screen->framing == FRAMING_NONE)
        return pass(screen, piece_take(input, step), false);
    if (!screen->frame_left)
        return feed_frame_header(screen, input);

    struct piece payload = piece_take(input, MIN(step, screen->frame_left));
    screen->frame_left -= payload.size;
    return pass(screen, payload, !screen->frame_left);
}

const char *screen_finish(struct screen *screen)
{
    return pass(screen, (struct piece){"", 0}, true);
}

uint64_t screen_take_masked(struct screen *screen)
{
    uint64_t masked = screen->plain.masked;
    screen->plain.masked = 0;
    return masked;
}

void screen_free(struct screen *screen)
{
    redactor_free(&screen->plain);
    packed_free(&screen->packed);
    buffer_free(&screen->out);
}

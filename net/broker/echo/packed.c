#include "net/broker/echo/packed.h"

#define GZIP_OR_ZLIB (32 + MAX_WBITS)
#define BARE_DEFLATE (-MAX_WBITS)
#define WAITING_MAX  (4 * MIB)

static const char broken[] = "its compression is broken, so it cannot be searched for the secret";
static const char echoed[] =
    "it holds the grant's secret in compressed form, which cannot be masked";

/* RFC 1952 §2.3.1 and RFC 1950 §2.2 */
static bool is_wrapped(const uint8_t *bytes)
{
    bool gzip = bytes[0] == 0x1f && bytes[1] == 0x8b;
    bool zlib = (bytes[0] & 0x0f) == Z_DEFLATED && (bytes[0] << 8 | bytes[1]) % 31 == 0;
    return gzip || zlib;
}

static const char *start(struct packed *packed)
{
    bool bare = packed->packing == PACKING_DEFLATE && !is_wrapped((uint8_t *)packed->waiting.data);
    if (inflateInit2(&packed->inflater, bare ? BARE_DEFLATE : GZIP_OR_ZLIB) != Z_OK)
        return "there is no memory to undo its compression";

    packed->unpacked_search.secrets = packed->secrets;
    packed->own_search.secrets = packed->secrets;
    packed->state = PACKED_IN_STREAM;
    return NULL;
}

/* Some writers pad a file with zeros. Returns whether another stream begins. */
static bool skip_padding(z_stream *inflater)
{
    while (inflater->avail_in && !*inflater->next_in) {
        inflater->next_in++;
        inflater->avail_in--;
    }
    return inflater->avail_in > 0;
}

static const char *unpack(struct packed *packed, struct piece input)
{
    z_stream *inflater = &packed->inflater;
    char room[32 * KIB];
    inflater->next_in = (Bytef *)input.data;
    inflater->avail_in = (uInt)input.size;

    do {
        if (packed->state == PACKED_AFTER_STREAM && !skip_padding(inflater))
            return NULL;
        packed->state = PACKED_IN_STREAM;

        inflater->next_out = (Bytef *)room;
        inflater->avail_out = sizeof room;
        int result = inflate(inflater, Z_SYNC_FLUSH);
        if (result == Z_STREAM_END) {
            packed->state = PACKED_AFTER_STREAM;
            result = inflateReset(inflater);
        }
        if (result != Z_OK && result != Z_BUF_ERROR)
            return broken;

        struct piece unpacked = {room, sizeof room - inflater->avail_out};
        packed->unpacked_size += unpacked.size;
        redactor_feed(&packed->unpacked_search, unpacked);
        if (packed->unpacked_search.found)
            return echoed;
    } while (inflater->avail_in || !inflater->avail_out);
    return NULL;
}

static void release(struct packed *packed, size_t size, struct buffer *out)
{
    buffer_append(out, packed->waiting.data, size);
    buffer_consume(&packed->waiting, size);
}

static void release_what_is_cleared(struct packed *packed, struct buffer *out)
{
    uint64_t cleared = packed->unpacked_size - redactor_held(&packed->unpacked_search);
    if (cleared < packed->mark.unpacked)
        return;

    bool all_clear = cleared == packed->unpacked_size;
    release(packed, all_clear ? packed->waiting.size : packed->mark.packed, out);
    packed->mark.packed = packed->waiting.size;
    packed->mark.unpacked = packed->unpacked_size;
}

const char *packed_feed(struct packed *packed, struct piece input, struct buffer *out)
{
    buffer_append(&packed->waiting, input.data, input.size);
    if (packed->waiting.size > WAITING_MAX)
        return broken;

    if (packed->state == PACKED_FIRST_BYTES) {
        if (packed->waiting.size < 2)
            return NULL;
        const char *problem = start(packed);
        if (problem)
            return problem;
        input = (struct piece){packed->waiting.data, packed->waiting.size};
    }

    /* gzip's header can hold a name and a comment, which are not compressed. */
    redactor_feed(&packed->own_search, input);
    if (packed->own_search.found)
        return echoed;

    const char *problem = unpack(packed, input);
    if (problem)
        return problem;
    release_what_is_cleared(packed, out);
    return NULL;
}

const char *packed_finish(struct packed *packed, bool partial, struct buffer *out)
{
    bool empty = packed->state == PACKED_FIRST_BYTES && !packed->waiting.size;
    if (packed->state != PACKED_AFTER_STREAM && !partial && !empty)
        return broken;

    release(packed, packed->waiting.size, out);
    return NULL;
}

void packed_free(struct packed *packed)
{
    if (packed->state != PACKED_FIRST_BYTES)
        inflateEnd(&packed->inflater);
    redactor_free(&packed->unpacked_search);
    redactor_free(&packed->own_search);
    buffer_free(&packed->waiting);
}

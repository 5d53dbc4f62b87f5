/*
 * HTTP messages: a head as HTTP/1.1 text (RFC 9112) and as a typed message, and a body's framing.
 * Whatever two readers could take in two ways is refused. Functions that return text return NULL on
 * success, and otherwise a constant sentence with no quotation mark in it.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "net/piece.h"
#include "policy/headers.h"

#define BODY_LINE_MAX   (8 * KIB)
#define HEAD_SIZE_MAX   (32 * KIB)
#define HEAD_METHOD_MAX 32
#define HEAD_FIELDS_MAX 256
#define HEAD_FIELDS_OWN 24 /* room for those that cordon adds */

#define HTTP_NO_BODY        (-1)
#define HTTP_UNKNOWN_LENGTH (-2)

/* Its strings lie in the bytes that it was made from, or belong to whoever added them. */
struct head {
    union {
        struct {
            const char *method, *target;
        };
        struct {
            const char *status, *reason;
        };
    };
    int64_t length; /* of the body */
    bool chunked;
    bool old;   /* HTTP/1.0 */
    bool close; /* the sender's last message on this connection */
    size_t count;
    struct header fields[HEAD_FIELDS_MAX + HEAD_FIELDS_OWN];
};

/* As text. */

/* The size of the head that begins here, with its empty line, or 0 if more must come. */
size_t head_measure(const char *bytes, size_t size);

/* These take a measured head, and cut it into strings where it lies. */
const char *head_parse_request(struct head *head, char *text, size_t size);
const char *head_parse_response(struct head *head, char *text, size_t size, bool to_head_request);

/* Whether the bytes may stand in a line (RFC 9110 §5.5). */
bool http_is_text(const char *bytes, size_t size);

/* Appends every field, the one that frames the body, and the empty line. */
void head_write_fields(const struct head *head, struct buffer *out);

/* As the payloads of exchange.h. */

void head_encode(const struct head *head, struct buffer *out);
/* Checks all but the target, which is for rules to judge. */
bool head_decode(struct head *head, const char *payload, size_t size);

/* Its fields. */

struct headers head_headers(const struct head *head);
/* The value of the field of this name, NULL, or for several header_repeated. */
const char *head_find(const struct head *head, const char *name);
/* Whether a field of this name lists this word. */
bool head_lists(const struct head *head, const char *name, const char *word);
void head_add(struct head *head, const char *name, const char *value);
/* Removes each field whose name resembles this one. Returns whether there was any. */
bool head_remove(struct head *head, const char *name);
/* Removes what concerns only one connection (RFC 9110 §7.6.1), but for Content-Length. */
void head_remove_hop_fields(struct head *head);

/* About how many bytes it takes as text. */
size_t head_size(const struct head *head);

/* Its body. */

/* Finds a body in the bytes after its head (RFC 9112 §6, §7.1). {0} runs until the stream ends. */
struct body {
    enum {
        BODY_TO_END,
        BODY_DATA,
        BODY_SIZE,
        BODY_CHUNK_END,
        BODY_TRAILER,
        BODY_DONE
    } state;
    bool chunked;
    uint64_t left;
};

struct body body_begin(const struct head *head);

/*
 * Takes bytes from the front of `input`, up to and with the next run of data, and sets `data` to
 * that run. It is empty if more must come, or the body is done. Returns what is wrong with the
 * framing, or NULL. Trailers are dropped, as RFC 9112 §7.1.2 allows.
 */
const char *body_decode(struct body *body, struct piece *input, struct piece *data);

/* Appends a body's next bytes, as they are or as one chunk. No bytes are the body's end. */
void body_append(struct buffer *out, struct piece data, bool chunked);

/*
 * HTTP/1.1 messages (RFC 9112): the head, as text and as a typed message, and the body. Whatever
 * two readers could take in two ways is refused. Functions that return text return NULL on success,
 * and otherwise a constant sentence with no quotation mark in it.
 */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "net/piece.h"

#define BODY_LINE_MAX   (8 * KIB)
#define HEAD_SIZE_MAX   (32 * KIB)
#define HEAD_METHOD_MAX 32
#define HEAD_FIELDS_MAX 256
#define HEAD_FIELDS_OWN 8 /* room for those that cordon adds */

#define HTTP_NO_BODY        (-1)
#define HTTP_UNKNOWN_LENGTH (-2)

struct field {
    const char *name, *value;
};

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
    struct field fields[HEAD_FIELDS_MAX + HEAD_FIELDS_OWN];
};

/* The size of the head that begins here, with its empty line, or 0 if more must come. */
size_t head_measure(const char *bytes, size_t size);

/* These take a measured head, and cut it into strings where it lies. */
const char *head_parse_request(struct head *head, char *text, size_t size);
const char *head_parse_response(struct head *head, char *text, size_t size, bool to_head_request);

/* Appends every field, the one that frames the body, and the empty line. */
void head_write_fields(const struct head *head, struct buffer *out);

/* The payload of a REQUEST or RESPONSE in exchange.h. */
void head_encode(const struct head *head, struct buffer *out);
/* Checks all but the target, which is for rules to judge. */
bool head_decode(struct head *head, const char *payload, size_t size);

/*
 * The value of the field of this name, or NULL. For several it is head_repeated, which no field's
 * value can equal, so a check that expects one fails closed.
 */
const char *head_find(const struct head *head, const char *name);
extern const char head_repeated[];
/* Whether a field of this name lists this word. */
bool head_lists(const struct head *head, const char *name, const char *word);
void head_add(struct head *head, const char *name, const char *value);
/* Takes any punctuation for "-", as CGI does. Returns whether there was any. */
bool head_remove(struct head *head, const char *name);
/* Removes what concerns only one connection, but for Content-Length. */
void head_remove_hop_fields(struct head *head);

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
 * that run. It is empty if more must come, or the body is done. Trailers are dropped. Returns what
 * is wrong with the framing, or NULL.
 */
const char *body_decode(struct body *body, struct piece *input, struct piece *data);

/* Appends a body's next bytes, as they are or as one chunk. An empty chunk is the last. */
void body_append(struct buffer *out, struct piece data, bool chunked);

/*
 * Byte streams and channels, for fibers. One fiber may read a stream while another writes it.
 * A fiber that has been cancelled moves no more bytes on a stream.
 */
#pragma once

#include <errno.h>
#include <openssl/ssl.h>

#include "net/exchange.h"
#include "net/fiber.h"
#include "net/http.h"

struct stream {
    BIO *transport; /* non-blocking, and NULL while the stream is closed */
    int fd;         /* what to poll, or -1 if the transport's owner wakes the fibers */
    SSL *tls;
    char *room;          /* one full segment of the guest's link, so that no slivers are left */
    struct piece unread; /* in `room` */
    bool ended;          /* the peer has no more to say */
    const char *problem; /* why the latest call failed */
    int cause;           /* EBADMSG if that was bad HTTP, and ETIMEDOUT if the fiber's deadline */
};

/* Takes the transport. NULL means that memory has run out. */
void stream_open(struct stream *stream, BIO *transport, int fd);
void stream_close(struct stream *stream);

/* Takes `tls`, set to connect or to accept, and does the handshake. */
bool stream_start_tls(struct stream *stream, SSL *tls);
/* Tells a TLS peer that no more will be written, unless it has been told. */
void stream_end_tls(struct stream *stream);

/* Adds to `unread`. The end of the stream is a failure too. */
bool stream_fill(struct stream *stream);
/* The peer may stall for `patience_ms` at a time. With 0, the fiber's deadline stays as it is. */
bool stream_write(struct stream *stream, struct piece bytes, uint64_t patience_ms);

/* Replaces `text` with the next head, for http.h to parse. */
bool stream_read_head(struct stream *stream, struct buffer *text);
/*
 * Sets `data` to the body's next bytes, which last until the next read, or to none at its end.
 * Under TLS, a body that ends with its connection is whole only if TLS's own close came first.
 */
bool stream_read_body(struct stream *stream, struct body *body, struct piece *data);

/* A connection's channel (exchange.h), with the latest message that came on it. */
struct exchange {
    int fd; /* non-blocking */
    uint32_t type;
    struct piece payload; /* in `room` */
    char room[EXCHANGE_PAYLOAD_MAX];
};

/* channel.h's calls, which wait. They fail on cancellation only if they must. */
bool exchange_send_message(int channel, const struct message *message);
bool exchange_send(const struct exchange *exchange, uint32_t type, struct piece payload);
bool exchange_receive(struct exchange *exchange);
/* Has the broker log a refusal. It comes before the guest is told, which may then exit at once. */
void exchange_report_fault(const struct exchange *exchange, const char *reason);

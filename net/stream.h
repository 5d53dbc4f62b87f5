/*
 * Byte streams and channels, for fibers. One fiber may read a stream while another writes it.
 * A fiber that has been cancelled moves no more bytes on a stream.
 */
#pragma once

#include <openssl/ssl.h>

#include "net/exchange.h"
#include "net/fiber.h"
#include "net/http/body.h"

struct stream {
    BIO *transport; /* non-blocking, and NULL while the stream is closed */
    int fd;         /* what to poll, or -1 if the transport's owner wakes the fibers */
    SSL *tls;
    char *room;          /* EXCHANGE_PAYLOAD_MAX bytes */
    struct piece unread; /* in `room` */
    bool ended;          /* the peer has no more to say */
    const char *problem; /* why the latest call failed */
    bool malformed;      /* that was bad HTTP */
    bool timed_out;      /* that was the fiber's deadline */
};

/* Takes the transport. */
void stream_open(struct stream *stream, BIO *transport, int fd);
void stream_close(struct stream *stream);

/* Takes `tls`, set to connect or to accept, and does the handshake. */
bool stream_start_tls(struct stream *stream, struct fiber *self, SSL *tls);

/* Tells a TLS peer that no more will be written, unless it has been told. */
void stream_end_tls(struct stream *stream, struct fiber *self);

/* Adds to `unread`. The end of the stream is a failure too. */
bool stream_fill(struct stream *stream, struct fiber *self);
bool stream_write(struct stream *stream, struct fiber *self, const void *bytes, size_t size);

/* Replaces `text` with the next head, for head.h to parse. */
bool stream_read_head(struct stream *stream, struct fiber *self, struct buffer *text);
/* Sets `data` to the body's next bytes, which last until the next read, or to none at its end. */
bool stream_read_body(struct stream *stream, struct fiber *self, struct body *body,
                      struct piece *data);

/* channel.h's calls on a non-blocking channel. They fail on cancellation only if they must wait. */
bool exchange_send(struct fiber *self, int channel, uint32_t type, const void *data, size_t size);
bool exchange_send_message(struct fiber *self, int channel, const struct message *message);
/* `message->data` has room for EXCHANGE_PAYLOAD_MAX bytes. */
bool exchange_receive(struct fiber *self, int channel, struct message *message);

#include "net/stream.h"

#include <openssl/err.h>

#include "base/alloc.h"
#include "guest/abi/net.h"
#include "net/service.h"

void stream_open(struct stream *stream, BIO *transport, int fd)
{
    if (!transport)
        service_fail("out of memory");
    char *room = xreallocarray(NULL, 1, NET_TCP_MSS);
    *stream = (struct stream){transport, fd, .room = room, .unread = {room, 0}};
}

void stream_close(struct stream *stream)
{
    SSL_free(stream->tls);
    BIO_free(stream->transport);
    free(stream->room);
    *stream = (struct stream){0};
}

static bool stop(struct stream *stream, const char *problem, int cause)
{
    stream->problem = problem;
    stream->cause = cause;
    return false;
}

/* Follows a call that moved nothing. Returns whether to make it again. */
static bool retry(struct stream *stream, int result, bool reading)
{
    int cause = errno, state = result == 0 ? SSL_ERROR_ZERO_RETURN : SSL_ERROR_SYSCALL;
    if (stream->tls)
        state = SSL_get_error(stream->tls, result);
    else if (result < 0 && BIO_should_retry(stream->transport))
        state = reading ? SSL_ERROR_WANT_READ : SSL_ERROR_WANT_WRITE;
    /* OpenSSL's queue of errors belongs to the thread, so no fiber may leave anything there. */
    const char *reason = state == SSL_ERROR_SSL ? ERR_reason_error_string(ERR_peek_error()) : NULL;
    ERR_clear_error();

    if (state == SSL_ERROR_WANT_READ || state == SSL_ERROR_WANT_WRITE)
        return fiber_wait(stream->fd, state == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT) ||
               stop(stream, "it took too long", errno);
    stream->ended |= reading && state == SSL_ERROR_ZERO_RETURN;
    if (state == SSL_ERROR_SYSCALL && cause)
        reason = strerrordesc_np(cause);
    return stop(stream, reason ?: "the connection was closed", 0);
}

bool stream_start_tls(struct stream *stream, SSL *tls)
{
    stream->tls = tls;
    if (!tls || !BIO_up_ref(stream->transport))
        return stop(stream, "TLS could not be set up", 0);
    SSL_set_bio(tls, stream->transport, stream->transport);
    /* Many peers close without notice. HTTP's own framing shows most truncation. */
    SSL_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_set_read_ahead(tls, 1);
    SSL_set_default_read_buffer_len(tls, EXCHANGE_PAYLOAD_MAX);
    ERR_clear_error();
    for (int result; (result = SSL_do_handshake(tls)) != 1;)
        if (!retry(stream, result, true))
            return false;
    return true;
}

void stream_end_tls(struct stream *stream)
{
    if (stream->tls && !(SSL_get_shutdown(stream->tls) & SSL_SENT_SHUTDOWN))
        while (SSL_shutdown(stream->tls) < 0 && retry(stream, -1, false))
            continue;
}

bool stream_fill(struct stream *stream)
{
    struct piece *unread = &stream->unread;
    unread->data = memmove(stream->room, unread->data, unread->size);
    /* A socket may never run dry, and must not keep the other fibers from running. */
    if (stream->fd >= 0)
        fiber_yield();
    for (size_t before = unread->size; !fiber_self()->cancelled;) {
        char *room = stream->room + unread->size;
        int size = (int)(NET_TCP_MSS - unread->size);
        int result = stream->tls ? SSL_read(stream->tls, room, size)
                                 : BIO_read(stream->transport, room, size);
        unread->size += (size_t)MAX(result, 0);
        /* TLS gives one record at a time. Taking all that have come saves messages and wakings. */
        if (result > 0 && result < size && stream->tls && SSL_has_pending(stream->tls))
            continue;
        if (result > 0 || (unread->size > before && SSL_want_read(stream->tls)))
            return true;
        if (!retry(stream, result, true))
            return unread->size > before;
    }
    return stop(stream, "it was called off", ECANCELED);
}

bool stream_write(struct stream *stream, struct piece bytes, uint64_t patience_ms)
{
    for (int result = 1; bytes.size; piece_take(&bytes, (size_t)MAX(result, 0))) {
        if (fiber_self()->cancelled)
            return stop(stream, "it was called off", ECANCELED);
        if (patience_ms && result > 0)
            fiber_set_timeout(fiber_self(), patience_ms);
        int size = (int)MIN(bytes.size, EXCHANGE_PAYLOAD_MAX);
        result = stream->tls ? SSL_write(stream->tls, bytes.data, size)
                             : BIO_write(stream->transport, bytes.data, size);
        if (result <= 0 && !retry(stream, result, false))
            return false;
    }
    return true;
}

bool stream_read_head(struct stream *stream, struct buffer *text)
{
    struct piece *unread = &stream->unread;
    do {
        /* RFC 9112 §2.2: some peers send an empty line after a body. */
        while (unread->size >= 2 && memcmp(unread->data, "\r\n", 2) == 0)
            piece_take(unread, 2);
        bool undecided = unread->size == 1 && unread->data[0] == '\r';
        size_t size = undecided ? 0 : head_measure(unread->data, MIN(unread->size, HEAD_SIZE_MAX));
        if (size) {
            text->size = 0;
            buffer_append(text, piece_take(unread, size).data, size);
            return true;
        }
        if (unread->size >= HEAD_SIZE_MAX)
            return stop(stream, "the first line and the headers are longer than 32 KiB", EBADMSG);
    } while (stream_fill(stream));
    return false;
}

bool stream_read_body(struct stream *stream, struct body *body, struct piece *data)
{
    do {
        const char *problem = body_decode(body, &stream->unread, data);
        if (problem)
            return stop(stream, problem, EBADMSG);
        if (data->size || body->state == BODY_DONE)
            return true;
    } while (stream_fill(stream));
    return stream->ended && body->state == BODY_TO_END;
}

bool exchange_send_message(int channel, const struct message *message)
{
    while (!channel_send_message(channel, message))
        if (errno != EAGAIN || !fiber_wait(channel, POLLOUT))
            return false;
    return true;
}

bool exchange_send(const struct exchange *exchange, uint32_t type, struct piece payload)
{
    struct message message = {type, (void *)payload.data, payload.size, NULL, 0};
    return exchange_send_message(exchange->fd, &message);
}

bool exchange_receive(struct exchange *exchange)
{
    struct message message = {.data = exchange->room, .size = sizeof exchange->room};
    while (!channel_receive(exchange->fd, &message))
        if (errno != EAGAIN || !fiber_wait(exchange->fd, POLLIN))
            return false;
    exchange->type = message.type;
    exchange->payload = (struct piece){exchange->room, message.size};
    return true;
}

void exchange_report_fault(const struct exchange *exchange, const char *reason)
{
    channel_send(exchange->fd, EXCHANGE_FAULT, reason, strlen(reason) + 1);
}

/*
 * A stream makes a non-blocking transport, with or without TLS on top, look blocking to a fiber:
 * whenever a call moves nothing, wait_to_retry finds out why, and waits or records the failure.
 * The peer is not trusted. No more of its bytes are held than fit `room`.
 */
#include "net/stream.h"

#include <openssl/err.h>

#include "base/alloc.h"
#include "guest/abi/net.h"
#include "net/service.h"

#define ROOM_SIZE NET_TCP_MSS

enum direction {
    READING,
    WRITING,
};

void stream_open(struct stream *stream, BIO *transport, int fd)
{
    if (!transport)
        service_fail("out of memory");

    char *room = xreallocarray(NULL, 1, ROOM_SIZE);
    *stream = (struct stream){.transport = transport, .fd = fd, .room = room, .unread = {room, 0}};
}

void stream_close(struct stream *stream)
{
    SSL_free(stream->tls);
    BIO_free(stream->transport);
    free(stream->room);
    *stream = (struct stream){0};
}

/* Records why a call failed. Always false. */
static bool stop(struct stream *stream, const char *problem, int cause)
{
    stream->problem = problem;
    stream->cause = cause;
    return false;
}

/* Says why a call moved nothing, in SSL_get_error's terms even where there is no TLS. */
static int classify_stall(const struct stream *stream, int result, enum direction direction)
{
    if (stream->tls)
        return SSL_get_error(stream->tls, result);
    if (result == 0)
        return SSL_ERROR_ZERO_RETURN;
    if (!BIO_should_retry(stream->transport))
        return SSL_ERROR_SYSCALL;
    return direction == READING ? SSL_ERROR_WANT_READ : SSL_ERROR_WANT_WRITE;
}

static bool wait_for(struct stream *stream, short events)
{
    if (!fiber_wait(stream->fd, events))
        return stop(stream, "it took too long", errno);
    return true;
}

/* Follows a call that moved nothing. Returns whether to make it again. */
static bool wait_to_retry(struct stream *stream, int result, enum direction direction)
{
    int system_error = errno;
    int stall = classify_stall(stream, result, direction);

    const char *reason = NULL;
    if (stall == SSL_ERROR_SSL)
        reason = ERR_reason_error_string(ERR_peek_error());
    else if (stall == SSL_ERROR_SYSCALL && system_error)
        reason = strerrordesc_np(system_error);

    /* OpenSSL's queue of errors belongs to the thread, so no fiber may leave anything there. */
    ERR_clear_error();

    if (stall == SSL_ERROR_WANT_READ)
        return wait_for(stream, POLLIN);
    if (stall == SSL_ERROR_WANT_WRITE)
        return wait_for(stream, POLLOUT);

    if (stall == SSL_ERROR_ZERO_RETURN && direction == READING)
        stream->ended = true;
    return stop(stream, reason ?: "the connection was closed", 0);
}

bool stream_start_tls(struct stream *stream, SSL *tls)
{
    stream->tls = tls;
    if (!tls || !BIO_up_ref(stream->transport))
        return stop(stream, "TLS could not be set up", 0);
    SSL_set_bio(tls, stream->transport, stream->transport);

    /* Many peers close without notice. stream_read_body refuses that where it could hide a cut. */
    SSL_set_options(tls, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_set_min_proto_version(tls, TLS1_2_VERSION);
    SSL_set_read_ahead(tls, 1);
    SSL_set_default_read_buffer_len(tls, EXCHANGE_PAYLOAD_MAX);

    ERR_clear_error();
    for (;;) {
        int result = SSL_do_handshake(tls);
        if (result == 1)
            return true;
        if (!wait_to_retry(stream, result, READING))
            return false;
    }
}

void stream_end_tls(struct stream *stream)
{
    if (!stream->tls || SSL_get_shutdown(stream->tls) & SSL_SENT_SHUTDOWN)
        return;

    while (SSL_shutdown(stream->tls) < 0) {
        if (!wait_to_retry(stream, -1, WRITING))
            return;
    }
}

/* Reads once, after what is unread. Returns as SSL_read does. */
static int read_some(struct stream *stream)
{
    char *free_part = stream->room + stream->unread.size;
    int size = (int)(ROOM_SIZE - stream->unread.size);

    if (stream->tls)
        return SSL_read(stream->tls, free_part, size);
    return BIO_read(stream->transport, free_part, size);
}

/* TLS gives one record at a time. Taking all that have come saves messages and wakings. */
static bool can_take_more(const struct stream *stream)
{
    return stream->tls && stream->unread.size < ROOM_SIZE && SSL_has_pending(stream->tls);
}

bool stream_fill(struct stream *stream)
{
    struct piece *unread = &stream->unread;
    unread->data = memmove(stream->room, unread->data, unread->size);

    /* A socket may never run dry, and must not keep the other fibers from running. */
    if (stream->fd >= 0)
        fiber_share();

    bool got_some = false;
    while (!fiber_self()->cancelled) {
        int result = read_some(stream);

        if (result > 0) {
            unread->size += (size_t)result;
            got_some = true;
            if (!can_take_more(stream))
                return true;
        } else if (got_some && SSL_want_read(stream->tls)) {
            return true;
        } else if (!wait_to_retry(stream, result, READING)) {
            return got_some;
        }
    }
    return stop(stream, "it was called off", ECANCELED);
}

static int write_some(struct stream *stream, struct piece bytes)
{
    int size = (int)MIN(bytes.size, EXCHANGE_PAYLOAD_MAX);

    if (stream->tls)
        return SSL_write(stream->tls, bytes.data, size);
    return BIO_write(stream->transport, bytes.data, size);
}

bool stream_write(struct stream *stream, struct piece bytes, uint64_t patience_ms)
{
    bool made_progress = true;

    while (bytes.size) {
        if (fiber_self()->cancelled)
            return stop(stream, "it was called off", ECANCELED);
        if (patience_ms && made_progress)
            fiber_set_timeout(fiber_self(), patience_ms);

        int result = write_some(stream, bytes);
        made_progress = result > 0;
        if (made_progress)
            piece_take(&bytes, (size_t)result);
        else if (!wait_to_retry(stream, result, WRITING))
            return false;
    }
    return true;
}

/* The size of the head that the unread bytes begin with, or 0 if more must come. */
static size_t find_head(struct piece *unread)
{
    /* RFC 9112 §2.2: some peers send an empty line after a body. */
    while (unread->size >= 2 && memcmp(unread->data, "\r\n", 2) == 0)
        piece_take(unread, 2);

    /* This may be the first half of one more. */
    if (unread->size == 1 && unread->data[0] == '\r')
        return 0;

    return head_measure(unread->data, MIN(unread->size, HEAD_SIZE_MAX));
}

bool stream_read_head(struct stream *stream, struct buffer *text)
{
    for (;;) {
        size_t size = find_head(&stream->unread);
        if (size) {
            struct piece head = piece_take(&stream->unread, size);
            text->size = 0;
            buffer_append(text, head.data, head.size);
            return true;
        }

        if (stream->unread.size >= HEAD_SIZE_MAX)
            return stop(stream, "the first line and the headers are longer than 32 KiB", EBADMSG);
        if (!stream_fill(stream))
            return false;
    }
}

/*
 * RFC 9112 §9.8: anybody on the path can end a TCP connection, so under TLS only close_notify ends
 * a body. OpenSSL stops reading at close_notify, so it meets the socket's end only if none came.
 */
static bool check_end_of_body(struct stream *stream)
{
    if (stream->tls && BIO_eof(stream->transport))
        return stop(stream, "the connection ended without TLS's close, so the body may be cut", 0);
    return true;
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

    if (!stream->ended || body->state != BODY_TO_END)
        return false;
    return check_end_of_body(stream);
}

bool exchange_send_message(int channel, const struct message *message)
{
    while (!channel_send_message(channel, message)) {
        if (errno != EAGAIN)
            return false;
        if (!fiber_wait(channel, POLLOUT))
            return false;
    }
    return true;
}

bool exchange_send(const struct exchange *exchange, uint32_t type, struct piece payload)
{
    struct message message = {.type = type, .data = (void *)payload.data, .size = payload.size};

    return exchange_send_message(exchange->fd, &message);
}

bool exchange_receive(struct exchange *exchange)
{
    struct message message = {.data = exchange->room, .size = sizeof exchange->room};

    while (!channel_receive(exchange->fd, &message)) {
        if (errno != EAGAIN)
            return false;
        if (!fiber_wait(exchange->fd, POLLIN))
            return false;
    }

    exchange->type = message.type;
    exchange->payload = (struct piece){exchange->room, message.size};
    return true;
}

void exchange_report_fault(const struct exchange *exchange, const char *reason)
{
    channel_send(exchange->fd, EXCHANGE_FAULT, reason, strlen(reason) + 1);
}

/*
 * One connection of the guest's, joined to one channel to the broker. Its main fiber carries bytes
 * toward the guest, and a second one, the sender, carries them away from it.
 *
 * This is what the protocols share. serve.c picks one: http1.c, or the tunnel here.
 * None of them decides anything: the broker judges each request for itself.
 */
#pragma once

#include "net/gateway/tcp.h"
#include "net/stream.h"

struct session {
    struct link_connection *connection;
    struct stream guest;
    struct exchange broker;
};

/* How the guest's connection is to be closed. */
enum session_end {
    SESSION_CLOSE, /* in order */
    SESSION_RESET, /* so that the guest does not take what it got for whole */
};

/*
 * Makes a connection of the guest's a non-blocking BIO, so that OpenSSL and net/stream.h can use
 * it. The method is for struct link's `transport`.
 */
BIO_METHOD *transport_make_method(void);
/* Opens `guest` on such a BIO. The handshake must be complete. */
void session_open_stream(struct session *session);

/*
 * Opens a channel to the broker for the session's endpoint. Returns whether the broker has accepted
 * it, and if so sets what is spoken there.
 */
bool session_open_channel(struct session *session, enum scheme *scheme);

/* Closes both sides, and frees the connection. */
void session_close(struct session *session, enum session_end end);

/* Tells the guest that no more will be written. It may still send. */
void session_end_output(struct session *session);

/* Whether the guest has reset the connection, or is itself gone. */
bool session_is_broken(const struct session *session);

/* For the sender, when a read from the guest has failed: stops the main fiber too. */
void session_give_up(struct session *session);

/*
 * Carries opaque bytes both ways: for a `tcp` grant, or a WebSocket after its handshake. Returns
 * when the broker has closed the channel, or the guest has broken off.
 */
enum session_end tunnel_serve(struct session *session);

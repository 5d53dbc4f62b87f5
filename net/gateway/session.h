/*
 * One connection of the guest's, joined to one channel to the broker. Its main fiber carries bytes
 * toward the guest, and a second one, the sender, carries them away from it.
 */
#pragma once

#include "net/gateway/authority.h"
#include "net/gateway/link.h"
#include "net/stream.h"

struct gateway {
    struct fibers fibers;
    struct link *link;
    struct watch frames;
    struct authority authority;
    BIO_METHOD *transport;
    json_t *hosts;
    char last_refused[HOST_MAX + 1];
    bool guest_ended; /* the monitor has closed the link */
};

struct session {
    struct gateway *gateway;
    struct link_connection *connection;
    struct endpoint endpoint;
    struct fiber *main, *sender;
    struct stream guest;
    int broker;
    struct message message; /* the broker's latest */

    struct body body; /* what the sender is to send */
    bool body_sent;
    bool tunnel;
    bool gone_sent;
    bool reported;
};

/* The link's `connecting` and `changed`. */
void *session_start(void *gateway, struct link_connection *connection, const char *host,
                    uint16_t port);
void session_wake(void *owner);

/*
 * These have the broker log a refusal. They come before the guest is told, since it may then exit
 * at once. They never wait, so a flood loses reports.
 */
void session_report(void *context, const char *reason);
void session_report_name(const char *name);

/* The sender. It sends session->body unless that has been sent, then watches the guest. */
fiber_main session_send;

/* These two return whether the connection ends in good order, and not with a reset. */
bool session_tunnel(struct session *session);
bool session_serve_http(struct session *session);

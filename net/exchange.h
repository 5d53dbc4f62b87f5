/*
 * The typed messages between the broker and its client: the gateway, or `cordon apply`. The broker
 * trusts none of them.
 *
 * For each connection the client makes a channel, and sends one end over NET_FD_EXCHANGES:
 *
 *   → OPEN      HOST:PORT. With no channel it only reports a refusal of the gateway's own, for the
 *               log: of the name HOST, or if it is empty, of one connection too many.
 *
 * All else is on the connection's channel. There, text in a payload is NUL-terminated strings end
 * to end, and numbers are decimal text.
 *
 *   ← OPENED    one byte, an enum scheme. If the broker closes instead, the connection is refused.
 *
 * For tcp, DATA then flows each way until END. For HTTP, one exchange follows another:
 *
 *   → REQUEST   the body's length, method, target, then the headers' names and values. DATA and
 *               END follow, unless the length is HTTP_NO_BODY. See head_encode.
 *   → GONE      the guest has closed its side. This, or closing the channel, calls off a write.
 *   → FAULT     why the gateway itself refused the guest, for the log. Nothing follows.
 *   ← RESPONSE  like REQUEST, with status and reason for method and target. It may come before
 *               the request's END. After a 101, DATA flows each way as for tcp.
 *
 * Under a `listen` grant it is the broker that makes the channel, and sends it the other way:
 *
 *   ← INBOUND   the guest's port, as a uint16_t
 *   → OPENED    on the channel, once the guest has accepted. DATA then flows as for tcp.
 *
 * Closing the channel before END breaks off a body or a stream.
 */
#pragma once

#include "base/channel.h"

#define EXCHANGE_PAYLOAD_MAX     (64 * KIB)
#define EXCHANGE_CONNECTIONS_MAX 512
#define EXCHANGE_INBOUND_MAX     512 /* besides those */

/*
 * The broker's own responses carry this header, which it strips from a server's. Its value says
 * what became of the request: "denied", "planned", "not-sent", or "unknown" if it may have arrived.
 */
#define EXCHANGE_OUTCOME_HEADER "Cordon-Outcome"

enum exchange_type {
    EXCHANGE_OPEN = 1,
    EXCHANGE_OPENED,
    EXCHANGE_REQUEST,
    EXCHANGE_RESPONSE,
    EXCHANGE_DATA,
    EXCHANGE_END,
    EXCHANGE_GONE,
    EXCHANGE_FAULT,
    EXCHANGE_INBOUND,
};

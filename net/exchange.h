/*
 * The typed messages between the broker and its client: the gateway, or `cordon apply`. The broker
 * trusts none of them.
 *
 * For each connection the client makes a SOCK_SEQPACKET pair, and sends one end over
 * NET_FD_EXCHANGES in a message of one byte. On that pair a message is a struct exchange_header
 * and a payload, and text in a payload is NUL-terminated strings end to end.
 *
 *   → OPEN      number: the port, or 0 to report a name that DNS refused. Payload: the host.
 *   ← OPENED    number: an enum scheme. If the broker closes instead, the connection is refused.
 *
 * For tcp, DATA then flows each way until END. For HTTP, one exchange follows another:
 *
 *   → REQUEST   number: the body's length. Payload: method, target, then names and values, with
 *               Host among them. Then DATA and END, unless the length is EXCHANGE_NO_BODY.
 *   → GONE      the guest has closed its side. This, or closing the pair, calls off a held write.
 *   ← RESPONSE  the same, with the status and reason for method and target. It may come before
 *               the request's END. After a 101, DATA flows each way as for tcp.
 *
 * Closing the pair before END breaks off a body or a stream.
 */
#pragma once

#include <stdint.h>

#include "base/macros.h"

#define EXCHANGE_PAYLOAD_MAX     (128 * KIB)
#define EXCHANGE_CONNECTIONS_MAX 512

#define EXCHANGE_NO_BODY        (-1)
#define EXCHANGE_UNKNOWN_LENGTH (-2)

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
};

struct exchange_header {
    int64_t type;
    int64_t number;
};

/*
 * The broker: the one process that holds secrets and can connect.
 *
 * Each connection has a main fiber, which judges requests and carries answers back, and at times a
 * sender, which carries bytes upstream. A fiber is never interrupted, so checking the allowance and
 * using it is one step. Whatever takes an allowance away calls broker_enforce in that same step,
 * and the fibers that this cancels move no further byte.
 */
#pragma once

#include "net/broker/credential.h"
#include "net/broker/resolver.h"
#include "net/broker/trust.h"
#include "net/stream.h"
#include "policy/allowance.h"
#include "policy/host.h"

#define TIMEOUT_DEFAULT_MS 60000

/* A network grant, ready for use. */
struct route {
    const struct grant *grant;
    struct endpoint endpoint;
    struct address_range range; /* if the grant has an `address` */
    struct wallet wallet;
    struct broker *broker;
};

struct proxy {
    struct endpoint endpoint; /* with port 0 if there is none */
    struct buffer header;     /* the line that authenticates, or "" */
};

struct broker {
    struct fibers fibers;
    struct table table;
    struct route routes[TABLE_GRANTS_MAX];
    size_t route_count;
    struct allowance allowance;
    uint64_t started; /* on loop_now's clock */
    struct identity identity;
    struct resolver resolver;
    struct trust trust;
    struct proxy proxy;

    struct connection *connections[EXCHANGE_CONNECTIONS_MAX];
    bool said_full;
    json_int_t last_request, last_write, last_record;
    struct waiter *waiters; /* for the log */
    size_t held_bytes, held_writes;
};

/* Why a request got no answer from its server. */
enum failure {
    FAILURE_NONE,
    FAILURE_DENIED,
    FAILURE_UPSTREAM,
    FAILURE_TIMEOUT,
};

struct connection {
    struct broker *broker;
    struct connection **slot;
    struct fiber *main, *sender;
    int client;
    struct message message; /* the client's latest */
    struct watch hangup;
    bool guest_closed; /* GONE has come */
    bool client_closed;

    struct endpoint endpoint;
    struct buffer authority; /* the host, and the port unless it is the scheme's own */
    struct route *route;
    struct stream upstream;

    /* The present request or tunnel. */
    json_int_t id;
    enum {
        PHASE_IDLE,
        PHASE_JUDGING,
        PHASE_READING,
        PHASE_WRITING
    } phase;
    bool tunnel;
    bool committed;    /* a write has begun to leave, so its answer is worth waiting for */
    struct hold *hold; /* while a write waits for its verdict */
    enum failure failure;
    struct error reason;
};

/* control.c: the launcher's side. Each function takes the reference to its JSON. */

fiber_main control_serve;
void control_send(struct fiber *self, json_t *message, int file);

enum log_wait {
    LOG_AND_GO,
    LOG_AND_WAIT,
    LOG_AND_SYNC
};
/* A "notice" in the record goes to the operator's stderr. Cancellation does not end the wait. */
void control_log(struct broker *broker, struct fiber *self, enum log_wait wait, const char *event,
                 json_t *record);
/* Answers an order with these members, or with this error. */
void control_reply(struct fiber *self, const json_t *order, json_t *members, const char *error);

/* enforce.c: the allowance, applied to connections. */

/* Cuts every connection that is no longer allowed, but for `spared`. */
void broker_enforce(struct broker *broker, const struct connection *spared);
fiber_main route_expire;

/* Records the first reason for a failure. Always false. */
bool connection_fail(struct connection *connection, enum failure failure, const char *format, ...)
    PRINTF_LIKE(3);
#define deny(connection, ...)    connection_fail(connection, FAILURE_DENIED, __VA_ARGS__)
#define give_up(connection, ...) connection_fail(connection, FAILURE_UPSTREAM, __VA_ARGS__)

/* Logs from the main fiber, adding the present request's id and grant to the record. */
void connection_log(struct connection *connection, enum log_wait wait, const char *event,
                    json_t *record);
/* Counts a request against its grant and logs `record`. After a true it may leave. */
bool connection_admit(struct connection *connection, bool write, const char *event, json_t *record);
bool connection_spend(struct connection *connection, size_t bytes);
/* Logs and counts the denial in `reason`. `advice`, which may be NULL, is how to grant it. */
void connection_log_denial(struct connection *connection, const char *event, json_t *record,
                           const char *subject, const char *advice);
/* The same for a failure of the server's. */
void connection_log_failure(struct connection *connection, const char *subject);

/* connection.c */

fiber_main connections_accept;

/* tunnel.c */

/* Carries bytes both ways, from what upstream has already said until both sides end. */
void tunnel_run(struct connection *connection);

/* upstream.c */

bool proxy_parse(struct proxy *proxy, const char *url, struct error *error);
uint64_t upstream_timeout_ms(const struct connection *connection);
bool upstream_open(struct connection *connection);
/* With `reset`, what the kernel has not yet sent is dropped too. */
void upstream_close(struct connection *connection, bool reset);
/* Records why the latest call on the stream failed. Always false. */
bool upstream_fail(struct connection *connection, const char *doing);

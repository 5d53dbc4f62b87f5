/*
 * The broker: the one process that holds secrets and can connect.
 *
 * Each connection has a main fiber, which judges requests and carries answers back, and at times a
 * sender, which carries bytes upstream. A fiber is never interrupted, so checking the allowance and
 * using it is one step. Whatever takes an allowance away calls broker_enforce in that same step,
 * and the fibers that this cancels move no further byte.
 */
#pragma once

#include <sys/queue.h>

#include "base/alloc.h"
#include "base/sha256.h"
#include "net/broker/names.h"
#include "net/broker/redact.h"
#include "net/launcher_protocol.h"
#include "net/service.h"
#include "net/stream.h"
#include "policy/allowance.h"
#include "policy/decide.h"
#include "policy/signer.h"

#define ATTEMPT_MS 2000 /* for one address or name server, while there is another way to try */

/* A network grant, ready for use. */
struct route {
    const struct grant *grant; /* NULL in the place of any other grant */
    struct endpoint endpoint;
    struct address_range range; /* if the grant has an `address` */
    uint64_t timeout_ms;
    char *credential; /* a header's whole value, or a SigV4 key. NULL until there is one. */
    time_t expires;   /* or 0. An identity is renewed then, well before it runs out. */
    json_t *needles;  /* for redact.h */
    SSL_CTX *tls;     /* from tls_prepare */
    struct broker *broker;
};

struct broker {
    const json_t *start; /* the launcher's first message */
    struct table table;
    struct route routes[TABLE_GRANTS_MAX]; /* in the order of the table's grants */
    struct allowance allowance;
    uint64_t started; /* on loop_now's clock */
    struct signer identity;
    struct endpoint proxy;              /* with port 0 if there is none */
    struct buffer proxy_header;         /* the line that authenticates, or "" */
    struct buffer hosts, resolv, roots; /* the host's files, as they were before the jail */

    LIST_HEAD(, connection) connections;
    LIST_HEAD(, waiter) waiters; /* for the log */
    size_t connection_count, held_bytes, held_writes;
    json_int_t last_request, last_write, last_record;
    bool said_full;
};

struct connection {
    LIST_ENTRY(connection) peers;
    struct broker *broker;
    struct route *route;     /* NULL if no grant covers the endpoint */
    struct request *request; /* NULL between requests */
    struct endpoint endpoint;
    char *authority; /* the host, and the port unless it is the scheme's own */
    struct stream upstream;
    struct watch hangup;
    bool guest_closed; /* GONE has come, or a tunnel's END */
    bool client_closed;
    struct exchange client;
};

/* Why a request got no answer from its server. */
enum failure {
    FAILURE_NONE,
    FAILURE_DENIED,
    FAILURE_UPSTREAM,
    FAILURE_TIMEOUT,
};

/* One HTTP request, or with no method, one connection that carries none. */
struct request {
    struct connection *connection;
    /* These are the connection's. */
    struct broker *broker;
    struct route *route;
    struct exchange *client;
    struct stream *upstream;
    struct fiber *main, *sender;

    json_int_t id;
    bool active; /* it is using its grant, and is cut if that is taken away */
    enum failure failure;
    struct error reason;
    const char *limit; /* the name of the limit that is the reason, or NULL */

    struct head
        head; /* as it is judged, shown and sent, but for Host, framing and the credential */
    struct decision decision;
    struct buffer url, body, form_window;
    bool held; /* `body` is all of it */
    bool websocket, form, tunnel;
    int64_t received;
    bool body_ended; /* the client has sent all of it */
    bool body_sent;  /* and the server has been sent all of it */
    bool sent;       /* some of the request may have reached the server */
    bool committed;  /* a write has begun to leave, so its answer is worth waiting for */
    bool answered;   /* the client has been given a head */
    int status;

    /* A write. */
    struct digest_text digest;
    json_int_t write_id;       /* while it waits for its verdict */
    json_t *verdict, *dry_run; /* the launcher's messages, once they have come */
    struct buffer *capture;    /* in a dry run: takes the answer's body in the client's place */
};

static inline bool request_writes(const struct request *request)
{
    return request->decision.verdict == VERDICT_WRITE;
}

/* control.c: the launcher's side. Each function takes the reference to the JSON that it sends. */

fiber_main control_serve;
void control_send(json_t *message, int file);

enum log_wait {
    LOG_AND_GO,
    LOG_AND_WAIT,
    LOG_AND_SYNC
};
/* A "notice" in the record goes to the operator's stderr. Cancellation does not end the wait. */
void control_log(struct broker *broker, enum log_wait wait, const char *event, json_t *record);
/* Answers an order with these members, or with this error. */
void control_answer(const json_t *order, json_t *members, const char *error);

/* enforce.c: the allowance, applied to requests, and the log's records of them. */

/* Cuts every request that is no longer allowed, but for `spared`. */
void broker_enforce(struct broker *broker, const struct request *spared);
/* To be run when the route's time is up. */
fiber_main route_expire;

/* These record the first reason for a failure, and are false. */
bool request_fail(struct request *request, enum failure failure, const char *format, ...)
    PRINTF_LIKE(3);
#define deny(request, ...)    request_fail(request, FAILURE_DENIED, __VA_ARGS__)
#define give_up(request, ...) request_fail(request, FAILURE_UPSTREAM, __VA_ARGS__)
/* A denial that names a limit, for the launcher to report. */
#define exceed(request, name, ...) ((request)->limit = (name), deny(request, __VA_ARGS__))

/* Whether the allowance has room for the request. */
bool request_may_begin(struct request *request);
/* Counts it against its grant and logs `record`. After a true it may leave. */
bool request_admit(struct request *request, const char *event, json_t *record);
bool request_spend(struct request *request, size_t bytes);

json_t *request_record(const struct request *request, const char *decision);
/* Adds the request's id and grant to the record. */
void request_log(struct request *request, enum log_wait wait, const char *event, json_t *record);
/* Logs the failure, and returns whether it is a denial. `advice` is how to grant it, or NULL. */
bool request_log_failure(struct request *request, const char *advice);

/* connection.c */

fiber_main connection_accept;

/* request.c */

/* Answers the client's REQUEST. Returns whether another may follow. */
bool request_serve(struct request *request);
/* Sets `data` to the client's next bytes of the body, or to none at its end. */
bool request_read_body(struct request *request, struct piece *data);

/* hold.c */

/* Holds a write until its verdict. After a true it is admitted, and is to be sent once. */
bool hold_for_approval(struct request *request);
/* Gives a write that waits its verdict, or an order to reply to. False if it can take neither. */
bool hold_take(struct broker *broker, json_t *message, bool dry_run);

/* forward.c */

/* Sends an admitted request, and passes on the answer. */
bool forward_request(struct request *request);
/* Carries bytes both ways, from what upstream has already said until both sides end. */
bool forward_tunnel(struct request *request);

/* response.c */

/* Passes on the server's answer, with the grant's secrets hidden. */
bool response_relay(struct request *request, struct head *response);
/* The same for opaque bytes. False if upstream failed, and true if it or the client has ended. */
bool response_relay_tunnel(struct request *request);
/* Gives the client an answer of the broker's own. Takes the reference to `body`. */
bool response_own(struct request *request, enum failure failure, const char *outcome, json_t *body);

/* credential.c */

/* Holds the values of the headers that SigV4 adds. The caller frees the last two. */
struct signature {
    char date[sizeof "20150830T123600Z"], payload[2 * SHA256_DIGEST_LENGTH + 1];
    char *key, *authorization;
};

/* Takes a secret that has passed secret_check. Those that it replaces are still redacted. */
void credential_store(struct route *route, const char *secret, time_t expires);
/* Adds the grant's credential to the head. */
bool credential_add(struct request *request, struct head *head, struct signature *signature);

/* sigv4.c: signs a request that has its Host, in place of any signature that it had. */

void sigv4_sign(const struct request *request, struct head *head, time_t now,
                struct signature *signature);

/* upstream.c */

bool upstream_open(struct request *request);
/* With `reset`, what the kernel has not yet sent is dropped too. */
void upstream_close(struct stream *upstream, bool reset);
/* Records why the latest call on the stream failed. Always false. */
bool upstream_fail(struct request *request, const char *doing);

/* tls.c */

/* Does for a route what needs no server. It takes milliseconds, so it is done as the client starts.
 */
fiber_main tls_prepare;
/* Does the handshake, under the grant's `ca` or else the host's roots. */
bool tls_connect(struct request *request);

/* resolver.c */

/* Finds at least one address for an empty list, or says why not. It ends by the fiber's deadline,
 * which is set. */
const char *resolver_find(const struct broker *broker, const char *name, struct addresses *found);
/* A non-blocking socket that has begun to connect, or -1 with errno. */
int socket_connect(int type, const struct in6_addr *address, uint16_t port);

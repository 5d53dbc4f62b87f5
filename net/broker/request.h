/* One HTTP request, or one connection that carries none, and the log's records of it. */
#pragma once

#include "base/sha256.h"
#include "net/broker/broker.h"
#include "policy/decide.h"
#include "policy/fields.h"

enum request_kind {
    REQUEST_OPAQUE, /* a `tcp` connection, or one that was refused. It has no head. */
    REQUEST_HTTP,
    REQUEST_WEBSOCKET,
};

/* It only moves forward. From STAGE_HELD to STAGE_TUNNEL the request is using its grant. */
enum stage {
    STAGE_JUDGING,
    STAGE_HELD,     /* a write waits for its verdict */
    STAGE_ADMITTED, /* it is counted and logged, and may leave */
    STAGE_SENT,     /* some of it may have reached the server */
    STAGE_ANSWERED, /* the client has been given a head */
    STAGE_TUNNEL,
    STAGE_OVER,
};

enum body_state {
    BODY_ARRIVING,
    BODY_HELD,     /* `body` is all of it, which may be nothing */
    BODY_STREAMED, /* all of it has gone by */
};

/* What the launcher is asked and answers about a write. */
struct approval {
    struct digest_text digest;
    json_int_t id;             /* 0 unless it waits for its verdict */
    json_t *verdict, *dry_run; /* the launcher's messages, once they have come */
};

struct request {
    struct connection *connection;
    json_int_t id;
    enum request_kind kind;
    enum stage stage;
    struct failure failure;

    /* The sender carries bytes upstream, while the main fiber waits for the answer. */
    struct fiber *main, *sender;

    /* As it is judged, shown and sent, but for Host, framing and the credential. */
    struct head head;
    struct buffer head_text, target, url;

    enum body_state body_state;
    int64_t received;
    struct buffer body;
    struct field_search override_search; /* while the body streams */

    struct decision decision;
    struct approval approval;
};

/* Makes it the connection's request, with the running fiber as its main one. */
void request_begin(struct request *request, struct connection *connection);
void request_end(struct request *request);

bool request_writes(const struct request *request);
/* Whether it is cut if its grant is taken away. */
bool request_is_active(const struct request *request);
/* Whether a write has begun to leave, so that its outcome is worth waiting for. */
bool request_is_committed(const struct request *request);

/* Stops its fibers. Record the failure first. */
void request_cancel(struct request *request);

/* The request as policy/decide.h takes it. */
struct question request_question(const struct request *request);

/* The members of a "request" or "connect" record. */
json_t *request_record(const struct request *request, const char *decision);
/* Adds the request's id and grant to the record, and logs it. */
void request_log(const struct request *request, enum log_wait wait, const char *event,
                 json_t *record);
/* How a notice names the request. The caller frees it. */
char *request_describe(const struct request *request);

/*
 * One request and its response. Each connection has a thread of its own, so a handler may wait.
 *
 * A handler's steps return false to refuse, with the reason in `failure`. It is then worded in the
 * exchange's dialect, so that the client shows it.
 */
#pragma once

#include <microhttpd.h>

#include "clients/serve/sandbox/call.h"
#include "clients/serve/sandbox/fleet.h"

#define EXCHANGE_BODY_MAX (8 * MIB) /* unless the handler takes it piece by piece */

struct exchange;

struct handler {
    bool (*begin)(struct exchange *exchange); /* optional: before the body */
    bool (*take)(struct exchange *exchange, const char *bytes, size_t size); /* optional */
    bool (*answer)(struct exchange *exchange); /* after the body. It sets `response`. */
};

enum dialect {
    DIALECT_REST,
    DIALECT_RPC,        /* Connect's, for a call with one reply */
    DIALECT_RPC_STREAM, /* and for one with many */
    DIALECT_TEXT,
};

/* What a stream's producer says, once it has added to `out`. */
enum flow {
    FLOW_MORE,
    FLOW_END,
    FLOW_BROKEN, /* the connection is cut, so that the client does not take it for whole */
};

struct exchange {
    struct server *server;
    struct MHD_Connection *connection;
    int client;         /* its socket */
    char *target;       /* as it was sent */
    const char *method; /* NULL until the head has come */
    const char *path;   /* decoded, and without the query */

    /* Set by the router */
    const struct handler *handler;
    enum dialect dialect;
    char *argument;  /* what the route's * stood for */
    unsigned port;   /* of the sandbox */
    bool is_by_name; /* the Host header chose the sandbox */
    struct sandbox *sandbox;
    struct vm *vm;

    struct buffer body;
    struct failure failure;
    unsigned status;
    struct MHD_Response *response;

    /* The handler's. All are released at the end. */
    struct call *call;
    void *state;
    void (*release)(void *state);

    /* For a streamed response */
    enum flow (*produce)(struct exchange *exchange, struct buffer *out);
    enum flow flow;
    struct buffer unsent;
    size_t sent;
};

void exchange_free(struct exchange *exchange);

/* Both are NULL if it is absent. */
const char *exchange_header(const struct exchange *exchange, const char *name);
const char *exchange_parameter(const struct exchange *exchange, const char *name);

/* The body as an object, or NULL. No body is an empty object. */
json_t *exchange_json(struct exchange *exchange);

/* Refuses a member that is not null and not in this list, which is parted by spaces. */
bool check_members(json_t *object, const char *known, struct failure *failure);
/* Refuses anything but null or an object of strings that have no NUL. */
bool check_strings(json_t *object, const char *what, struct failure *failure);
/* Refuses also a name that is empty or has "=". */
bool check_variables(json_t *object, struct failure *failure);

/* A string, even of bytes that are not UTF-8: those are escaped. */
json_t *json_guest_text(const char *text);
/* RFC 3339. It is null if the year is out of range. */
json_t *json_time(int64_t seconds, uint32_t nanoseconds);
json_t *json_time_ms(int64_t milliseconds);

/* Each of these sets the response. reply_json takes the reference. */
void reply_empty(struct exchange *exchange, unsigned status);
void reply_json(struct exchange *exchange, unsigned status, json_t *value);
void reply_bytes(struct exchange *exchange, unsigned status, const char *type,
                 const struct buffer *bytes);
/* `type` may be NULL, and `size` MHD_SIZE_UNKNOWN. */
void reply_stream(struct exchange *exchange, unsigned status, const char *type, uint64_t size,
                  enum flow (*produce)(struct exchange *exchange, struct buffer *out));
void reply_add_header(struct exchange *exchange, const char *name, const char *value);

/* Starts the client's time afresh, after the server has kept it waiting. */
void exchange_renew(struct exchange *exchange);

#define EXCHANGE_IDLE_SECONDS 60U /* that a client may neither send nor read */

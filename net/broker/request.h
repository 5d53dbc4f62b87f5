/* One HTTP request, from the client's typed fields to the server's answer. */
#pragma once

#include "net/broker/broker.h"
#include "policy/decide.h"

#define DRY_RUN_SHOWN_MAX (16 * KIB)

struct request {
    struct connection *connection;
    struct buffer text, url;
    struct head
        head; /* as it is judged, shown and sent, but for Host, framing and the credential */
    bool websocket;
    struct decision decision;

    struct buffer body; /* all of it, if `held` */
    bool held;
    bool form;
    struct buffer form_window;
    uint64_t received;
    bool body_ended; /* the client has sent all of it */
    bool body_sent;  /* and the server has been sent all of it */

    bool sent;                 /* some of it may have reached the server */
    bool answered;             /* the client has been given a head */
    struct digest_text digest; /* of a write that has been held, or "" */
    json_int_t plan_id;        /* if it was planned */
    struct buffer *capture;    /* in a dry run: takes the answer's body in the client's place */
    int status;
};

/* request.c */

/* Answers the REQUEST in connection->message. Returns whether another may follow. */
bool request_serve(struct connection *connection);
/* The log record of a decision. */
json_t *request_record(const struct request *request, const char *decision);
/* Sets `data` to the client's next bytes of the body, or to none at its end. */
bool request_read_body(struct request *request, struct fiber *self, struct piece *data);

/* hold.c */

/* Holds a write until its verdict. After a true it is admitted, and is to be sent once. */
bool hold_for_approval(struct request *request);
/* Gives a write that waits its verdict, or an order to reply to. False if it can take neither. */
bool hold_take(struct broker *broker, json_t *message, bool dry_run);

/* forward.c */

/* Sends an admitted request, and passes on the answer. */
bool forward_request(struct request *request);

/* response.c */

/* Passes on the server's answer, with the grant's secrets hidden. */
bool response_relay(struct request *request, struct head *response);

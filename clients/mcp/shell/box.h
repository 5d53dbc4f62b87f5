/*
 * A live sandbox whose program is cordon:shell, as the tools see it.
 *
 * Whenever the server waits, between calls too, the box moves bytes to and from the shell and files
 * what arrives under the exchange that it belongs to. A tool opens an exchange, and waits until
 * that has what it needs. The shell is hostile, so each exchange keeps a bounded amount.
 */
#pragma once

#include "clients/c/shell/link.h"
#include "clients/mcp/sandbox.h"

#define BOX_EXCHANGES_MAX 32
#define BOX_KEPT_MAX      (16 * MIB) /* of a file or a listing. With more, the exchange is cut off */

enum exchange_state {
    EXCHANGE_FREE,
    EXCHANGE_ASKED,
    EXCHANGE_OPEN, /* a command has started */
    EXCHANGE_ENDED,
    EXCHANGE_CUT_OFF, /* it gave too much */
};

/* One request to the shell, and what has come of it. */
struct exchange {
    enum exchange_state state;
    enum shell_type type;
    uint32_t channel; /* also a job's number. None is used twice */

    struct buffer input; /* what is still to be sent */
    bool ends_input;     /* once that has been */

    struct buffer out, err; /* the tool empties them. A listing is lines of text in `out` */
    uint64_t received;      /* ever */
    uint64_t dropped;       /* from the middle of a command's output that nobody took */

    int error;  /* at the end: an errno, or 0 */
    int status; /* at the end of a command: as from wait */
};

struct box {
    struct sandbox sandbox;
    struct shell_link link;
    struct exchange exchanges[BOX_EXCHANGES_MAX];
    bool stays_frozen;   /* a checkpoint is being taken */
    bool ignores_cancel; /* a file is being written */

    /*
     * A new task numbers its checkpoints from the start again. So the model has numbers of its own,
     * which index this list of cordon's. 0 is the start, and one that is gone is null.
     */
    json_t *checkpoints;
};

void box_open(struct box *box, const struct profile *profile, struct server *server);

/* Starts a task unless there is one. It does not wait for the shell. */
bool box_start(struct box *box, struct error *error);
/* The same, and waits until the shell takes requests. */
bool box_prepare(struct box *box, struct error *error);

/* Returns NULL, with the reason, if there is no room for the request. */
struct exchange *box_ask(struct box *box, struct shell_request request, struct error *error);
/* Frees the exchange. A command that still runs is killed. */
void box_forget(struct box *box, struct exchange *exchange);

enum waited {
    WAITED_ENOUGH,
    WAITED_TOO_LONG,
    WAITED_IN_VAIN, /* the call was cancelled, or the shell is lost: `error` says which */
};

/* Waits until the exchange is in this state or a later one. Waits for approval do not count. */
enum waited box_await(struct box *box, const struct exchange *exchange, enum exchange_state state,
                      double seconds, struct error *error);
/* The same for a request that takes no time unless the shell is stuck, which is then an error. */
bool box_await_soon(struct box *box, const struct exchange *exchange, enum exchange_state state,
                    struct error *error);

/* These take and give the model's numbers. */
bool box_checkpoint(struct box *box, size_t *number, struct error *error);
bool box_release(struct box *box, size_t number, struct error *error);
/* Returns the writes that it cannot undo, as a new array; or NULL. */
json_t *box_roll_back(struct box *box, size_t number, struct error *error);

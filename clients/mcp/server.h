/*
 * The Model Context Protocol, for a server that has only tools. It speaks both the revisions that
 * begin with `initialize`, and the one in which each request names its version.
 *
 * Tool calls are served one at a time, in order. Whoever serves one waits only in server_wait,
 * which answers all other requests meanwhile.
 */
#pragma once

#include <poll.h>

#include "clients/mcp/rpc.h"

#define SERVER_CALLS_MAX 64

#define SERVER_SIDE_WATCHES_MAX 3

/* Work that goes on whenever the server waits, between calls too. */
struct server_side {
    size_t (*watch)(void *context, struct pollfd *watches); /* returns how many it filled in */
    void (*serve)(void *context);
    void *context;
};

struct server {
    struct rpc rpc;
    json_t *tools;
    const char *instructions;
    int signals;
    struct server_side side; /* {0} for none */

    struct rpc_request *calls[SERVER_CALLS_MAX]; /* the first is the one being served */
    size_t call_count;
    bool serving;
    bool cancelled; /* the call being served is to get no answer */
    bool stopped;   /* by a signal */
    uint64_t call_began, progress_sent;
};

/* SIGHUP, SIGINT and SIGTERM then set `stopped`. */
bool server_open(struct server *server, json_t *tools, const char *instructions,
                 struct error *error);

/* Waits for the next call of a listed tool, and returns its params. NULL when there will be none.
 */
const json_t *server_next_call(struct server *server);
/* Takes the reference. */
void server_answer(struct server *server, json_t *result);

/* Returns when `fd` is readable or anything else has happened, and after a second at the latest. */
void server_wait(struct server *server, int fd);
/* The same with no descriptor, and no longer than this. */
void server_wait_briefly(struct server *server, uint64_t ns);

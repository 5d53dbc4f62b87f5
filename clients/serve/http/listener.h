/* Where the server listens, and by which names it may be called. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

struct listener {
    int socket;
    unsigned port;
    bool is_loopback;
    char *authority;    /* ADDRESS:PORT, for a URL */
    const char *domain; /* a sandbox's port is PORT-ID.DOMAIN */
};

/* `place` is ADDRESS:PORT, [ADDRESS]:PORT or PORT. Nothing can connect until listener_start. */
bool listener_bind(struct listener *listener, const char *place, struct error *error);
bool listener_start(const struct listener *listener, struct error *error);

enum host_kind {
    HOST_FOREIGN, /* a name that someone else may have pointed at this address */
    HOST_SERVER,
    HOST_SANDBOX,
};

/* Judges a Host header, which may be NULL. For HOST_SANDBOX, `label` gets its "PORT-ID". */
enum host_kind listener_judge_host(const char *domain, const char *host, char label[64]);

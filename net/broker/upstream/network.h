/* What the broker knows of the host's network. It is read before the jail, and never changes. */
#pragma once

#include "policy/host.h"

struct network {
    struct buffer hosts, resolv, roots; /* /etc/hosts, /etc/resolv.conf, and trusted roots as PEM */
    struct endpoint proxy;              /* with port 0 if there is none */
    struct buffer proxy_header;         /* the line that authenticates, or "" */
};

void network_read_files(struct network *network);
/* Takes the value of --proxy. */
bool network_set_proxy(struct network *network, const char *url, struct error *error);

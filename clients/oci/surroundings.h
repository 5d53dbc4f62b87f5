/* The terminal and the namespaces of the process that will become a container's launcher. */
#pragma once

#include "clients/oci/bundle.h"

/* Makes a terminal the streams of this session's leader, and sends its master to the socket. */
bool take_console(const char *socket_path, const struct bundle *bundle, struct error *error);

/* Enters the bundle's network namespace, so that the broker's connections start there. */
bool enter_network(const struct bundle *bundle, bool has_network_grants, struct error *error);

/* Tells Linux how readily to kill this process and its children when memory runs out. */
bool set_oom_score(const char *adjustment, struct error *error);

/* Shows the file at /etc/resolv.conf, to this process and its children only. */
bool use_resolver(const char *path, struct error *error);

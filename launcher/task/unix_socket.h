/* Unix sockets that the launcher listens on. Each is its owner's alone. */
#pragma once

#include "base/error.h"

/*
 * Returns a non-blocking socket that listens at `path`, or -1. The name appears only once it does,
 * so a client that sees the name can connect. The caller removes it in the end. A socket that a
 * killed cordon has left is replaced, and nothing else is.
 */
int unix_socket_listen(const char *path, int backlog, struct error *error);

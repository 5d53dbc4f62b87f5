/*
 * Connections that come in under a `listen` grant. Each is judged, counted and logged as a `tcp`
 * connection is, and then carried as a tunnel. The client is anybody who can reach the socket.
 */
#pragma once

#include "net/broker/broker.h"

/* Takes a non-blocking socket that listens, and accepts on it for as long as the broker lives. */
void inbound_start(struct route *route, int fd);

/*
 * Connections that come in under a `listen` grant. The broker has accepted and allowed each, and
 * offers its channel (net/exchange.h). The gateway connects to the guest's port, and carries bytes.
 */
#pragma once

#include "net/gateway/tcp.h"

/* Takes the broker's offers for as long as it lives. Its argument is the struct link. */
fiber_main inbound_accept;

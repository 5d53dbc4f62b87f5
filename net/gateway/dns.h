/* The name server (RFC 1035). It knows only granted names, and never asks another. */
#pragma once

#include "net/gateway/link.h"

/* Answers a UDP datagram if it is a query to port 53, and otherwise drops it. */
void dns_receive(struct link *link, uint32_t destination, struct piece datagram);

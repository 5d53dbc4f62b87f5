/* What the rest of the kernel asks of the network. */
#pragma once

/* Waits until the host has taken what was written to sockets, or has stopped taking it. */
void net_drain(void);

/* After a restore: resets each connection over the link, since the gateway no longer knows it. */
void net_reset_connections(void);

/*
 * The gateway's link layer: it ends the guest's Ethernet, IP, TCP and DNS, and shows the layers
 * above only connections to a name and a port. Every frame is hostile.
 *
 * Nothing here blocks or keeps time. The owner's loop polls the descriptor for link_poll_events,
 * calls link_process, then reads and writes connections. Callbacks are made from link_process
 * alone, and must not call back into the link.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* Past this many, counting those that wait for an answer, a connection is reset at once. */
#define LINK_CONNECTIONS_MAX 1024

#define LINK_AGAIN (-1) /* try again after the next `changed` */
#define LINK_RESET (-2) /* the guest has reset the connection */

struct link;
struct link_connection;

struct link_callbacks {
    void *context;
    /*
     * Whether DNS may answer for a name, which is lower-case letters, digits, '-', '_' and inner
     * dots. If so the link gives it an address of its own for the rest of the task.
     */
    bool (*name_granted)(void *context, const char *name);
    /*
     * The guest wants to connect. `host`, valid during the call, is the name that the address was
     * given to, or else the address in dotted form. Returns the connection's owner, who later
     * calls link_accept or link_close; or NULL, to refuse it now.
     */
    void *(*connecting)(void *context, struct link_connection *connection, const char *host,
                        uint16_t port);
    /* There may be bytes, room, an end or a reset. Never called after link_close. */
    void (*changed)(void *owner);
};

/* `fd` joins the gateway to the monitor. After this call the link only sends and receives on it. */
struct link *link_create(int fd, const struct link_callbacks *callbacks);
/* Frees every connection too, and leaves the descriptor open. */
void link_free(struct link *link);

/*
 * The address of a name, in host order, or 0 if none is left. Names get theirs in the order asked,
 * so those that the owner asks for at the start keep them when a checkpoint resumes elsewhere.
 */
uint32_t link_address_for(struct link *link, const char *name);

/* Called before each poll. Sends what is due, and returns the events to wait for. */
short link_poll_events(struct link *link);

/*
 * Handles a bounded number of waiting frames. False ends the gateway: with an empty error if the
 * monitor has closed its end, and otherwise with the reason.
 */
bool link_process(struct link *link, struct error *error);

/* Completes the handshake. */
void link_accept(struct link_connection *connection);

/* Returns a count, 0 at the end of the stream, LINK_AGAIN or LINK_RESET. */
ssize_t link_read(struct link_connection *connection, void *bytes, size_t size);
/* Returns how many bytes it took, which is never 0, or LINK_AGAIN or LINK_RESET. */
ssize_t link_write(struct link_connection *connection, const void *bytes, size_t size);

/* Whether the guest's FIN or reset has arrived, even if bytes before it are still unread. */
bool link_guest_closed(const struct link_connection *connection);
bool link_guest_reset(const struct link_connection *connection);

/* Half-close: a FIN follows the bytes written so far. */
void link_shutdown(struct link_connection *connection);

/*
 * Gives the connection back; call it once for each owner, whatever the guest has done. One that
 * was never accepted is refused. Otherwise all that was written is still delivered, followed by a
 * reset if `reset`, and else by a FIN. Unread bytes are dropped, and later ones draw a reset once
 * the written ones have gone.
 */
void link_close(struct link_connection *connection, bool reset);

/* The named socket for control clients. It is its owner's alone, and exists only while it listens.
 */
#pragma once

#include "launcher/task/control.h"

struct control_socket {
    struct control *control;

    const char *path; /* while the socket exists; or NULL */
    struct watch listener;
};

bool control_socket_listen(struct control_socket *named, const char *path, struct error *error);

/* Clients that have connected stay. It does nothing if there is no socket. */
void control_socket_remove(struct control_socket *named);

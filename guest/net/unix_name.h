/* AF_UNIX sockets and their names. */
#pragma once

#include "guest/net/socket.h"

struct unix_socket {
    struct socket socket;
    struct unix_socket *peer; /* NULL once it has closed */
    struct address name, peer_name;
    struct inode *inode; /* of a name in the file system */
    bool abstract;       /* it is in the list of abstract names */
    struct link in_abstract, in_datagrams;
    struct ucred credentials; /* of whoever made it listen */
};

static inline struct unix_socket *unix_of(const struct socket *socket)
{
    return container_of(socket, struct unix_socket, socket);
}

int unix_bind(struct socket *socket, const struct address *address);
void unix_unbind(struct unix_socket *self);
void unix_name(const struct socket *socket, bool peer, struct address *address);
/* The socket that has a name, and is of the same type as `self`. */
int unix_find(const struct unix_socket *self, const struct address *address,
              struct unix_socket **found);

#include "guest/net/unix_name.h"

#include "guest/fs/special.h"
#include "guest/lib/format.h"
#include "guest/lib/string.h"

#define PATH_OFFSET      offsetof(struct sockaddr_un, sun_path)
#define AUTOMATIC_DIGITS 5

static struct list abstract_names;

static bool is_valid(const struct address *address)
{
    return address->size > PATH_OFFSET && address->size <= sizeof address->un &&
           address->family == AF_UNIX;
}

/* An address is followed by zeros, so a path ends even if it fills sun_path. */
static const char *path_of(const struct address *address)
{
    return (const char *)address->bytes + PATH_OFFSET;
}

static struct unix_socket *find_abstract(const struct address *address, int type)
{
    list_for_each (other, &abstract_names, struct unix_socket, in_abstract) {
        if (other->socket.type == type && other->name.size == address->size &&
            memcmp(other->name.bytes, address->bytes, address->size) == 0)
            return other;
    }
    return NULL;
}

static int bind_abstract(struct unix_socket *self, const struct address *address)
{
    if (find_abstract(address, self->socket.type))
        return -EADDRINUSE;
    self->name = *address;
    self->abstract = true;
    list_append(&abstract_names, &self->in_abstract);
    return 0;
}

static void bind_automatically(struct unix_socket *self)
{
    static unsigned counter;
    struct address address = {.size = PATH_OFFSET + 1 + AUTOMATIC_DIGITS, .family = AF_UNIX};
    do
        snprintf(address.un.sun_path + 1, AUTOMATIC_DIGITS + 1, "%05x", counter++ & 0xfffff);
    while (bind_abstract(self, &address));
}

int unix_bind(struct socket *socket, const struct address *address)
{
    struct unix_socket *self = unix_of(socket);
    if (address->size == PATH_OFFSET && address->family == AF_UNIX) {
        if (!self->name.size)
            bind_automatically(self);
        return 0;
    }
    if (!is_valid(address) || self->name.size)
        return -EINVAL;
    if (!*path_of(address))
        return bind_abstract(self, address);
    struct inode *inode;
    int error = socket_name_create(path_of(address), &inode);
    if (error)
        return error;
    self->inode = inode;
    *inode_attachment(inode) = self;
    self->name = *address;
    self->name.size = PATH_OFFSET + strlen(path_of(address)) + 1;
    return 0;
}

void unix_unbind(struct unix_socket *self)
{
    if (self->abstract)
        list_remove(&abstract_names, &self->in_abstract);
    if (self->inode) {
        *inode_attachment(self->inode) = NULL;
        inode_put(self->inode);
    }
}

void unix_name(const struct socket *socket, bool peer, struct address *address)
{
    const struct unix_socket *self = unix_of(socket);
    *address = !peer ? self->name : self->peer ? self->peer->name : self->peer_name;
    address->family = AF_UNIX;
    address->size = MAX(address->size, PATH_OFFSET);
}

int unix_find(const struct unix_socket *self, const struct address *address,
              struct unix_socket **found)
{
    if (!is_valid(address))
        return -EINVAL;
    if (*path_of(address)) {
        struct inode *inode;
        int error = socket_name_find(path_of(address), &inode);
        if (error)
            return error;
        *found = *inode_attachment(inode);
        inode_put(inode);
    } else {
        *found = find_abstract(address, self->socket.type);
    }
    if (!*found)
        return -ECONNREFUSED;
    return (*found)->socket.type == self->socket.type ? 0 : -EPROTOTYPE;
}

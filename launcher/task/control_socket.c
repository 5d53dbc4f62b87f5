#include "launcher/task/control_socket.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/task/unix_socket.h"

/* The socket's mode says the same. This holds even if somebody has changed that. */
static bool is_owner_or_root(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return false;
    return peer.uid == geteuid() || peer.uid == 0;
}

static void accept_client(void *context)
{
    static const char busy[] =
        "{\"ok\":false,\"error\":{\"code\":\"busy\",\"message\":\"too many clients\"}}\n";
    struct control_socket *named = context;

    int fd = accept4(named->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    if (!is_owner_or_root(fd)) {
        close(fd);
        return;
    }

    if (!control_add_client(named->control, fd, fd)) {
        (void)!write(fd, busy, strlen(busy));
        close(fd);
    }
}

bool control_socket_listen(struct control_socket *named, const char *path, struct error *error)
{
    int fd = unix_socket_listen(path, CONTROL_CLIENTS_MAX, error);
    if (fd < 0)
        return fail(error, "--control: %s", error->text);

    named->path = path;
    loop_watch(&named->control->life->loop, &named->listener, fd, POLLIN, accept_client, named);
    return true;
}

void control_socket_remove(struct control_socket *named)
{
    if (!named->path)
        return;

    unlink(named->path);
    close_fd(&named->listener.fd);
    named->path = NULL;
}

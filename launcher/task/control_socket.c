#include "launcher/task/control_socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define DRAFT_SUFFIX "~"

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

    int fd = accept4(named->listener.fd, NULL, NULL, SOCKET_FLAGS);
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

/* A socket that nothing listens on is what a killed cordon leaves. */
static void remove_if_dead(const struct sockaddr_un *address)
{
    struct stat file;
    if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return;

    /* A datagram tells a live stream socket (EPROTOTYPE) from a dead one, and disturbs neither. */
    CLEANUP(close_fd) int probe = socket(AF_UNIX, SOCK_DGRAM | SOCKET_FLAGS, 0);
    int connected = connect(probe, (const struct sockaddr *)address, sizeof *address);
    if (connected != 0 && errno == ECONNREFUSED)
        unlink(address->sun_path);
}

static bool bind_for_owner(int fd, const struct sockaddr_un *address)
{
    mode_t usual = umask(0177);
    int bound = bind(fd, (const struct sockaddr *)address, sizeof *address);
    umask(usual);
    return bound == 0;
}

/* It gets its name only once it listens, so a client that sees the name can connect. Sets errno. */
static bool listen_as(int fd, const struct sockaddr_un *draft, const char *path)
{
    if (!bind_for_owner(fd, draft))
        return false;

    int result = listen(fd, CONTROL_CLIENTS_MAX);
    if (result == 0)
        result = link(draft->sun_path, path);

    int cause = errno;
    unlink(draft->sun_path);
    errno = cause;
    return result == 0;
}

bool control_socket_listen(struct control_socket *named, const char *path, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct sockaddr_un draft = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    size_t most = sizeof draft.sun_path - sizeof DRAFT_SUFFIX;
    if (length > most)
        return fail(error,
                    "--control: a socket's path may have %zu bytes; use a shorter or relative one",
                    most);

    memcpy(address.sun_path, path, length + 1);
    memcpy(draft.sun_path, path, length + 1);
    memcpy(draft.sun_path + length, DRAFT_SUFFIX, sizeof DRAFT_SUFFIX);
    remove_if_dead(&address);
    remove_if_dead(&draft);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (fd < 0 || !listen_as(fd, &draft, path)) {
        close_fd(&fd);
        if (errno == EEXIST)
            return fail(error, "--control: %s is in use, or is not a socket", path);
        return fail_errno(error, "--control: cannot listen on %s", path);
    }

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

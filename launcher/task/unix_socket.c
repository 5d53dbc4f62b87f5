#include "launcher/task/unix_socket.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define DRAFT_SUFFIX "~"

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

/* Listens under the draft's name, and then moves to `path`. Sets errno. */
static bool listen_as(int fd, const struct sockaddr_un *draft, const char *path, int backlog)
{
    if (!bind_for_owner(fd, draft))
        return false;

    int result = listen(fd, backlog);
    if (result == 0)
        result = link(draft->sun_path, path);

    int cause = errno;
    unlink(draft->sun_path);
    errno = cause;
    return result == 0;
}

int unix_socket_listen(const char *path, int backlog, struct error *error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct sockaddr_un draft = {.sun_family = AF_UNIX};
    size_t length = strlen(path);
    size_t most = sizeof draft.sun_path - sizeof DRAFT_SUFFIX;
    if (length > most) {
        error_set(error, false, "a socket's path may have %zu bytes; use a shorter or relative one",
                  most);
        return -1;
    }

    memcpy(address.sun_path, path, length + 1);
    memcpy(draft.sun_path, path, length + 1);
    memcpy(draft.sun_path + length, DRAFT_SUFFIX, sizeof DRAFT_SUFFIX);
    remove_if_dead(&address);
    remove_if_dead(&draft);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (fd >= 0 && listen_as(fd, &draft, path, backlog))
        return fd;

    close_fd(&fd);
    if (errno == EEXIST)
        error_set(error, false, "%s is in use, or is not a socket", path);
    else
        error_set(error, true, "cannot listen on %s", path);
    return -1;
}

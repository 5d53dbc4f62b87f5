/* The socket that --control names. It is its owner's alone, and exists only while it listens. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "cli/task/task.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)

static void accept_client(void *context, int events)
{
    (void)events;
    static const char busy[] = "{\"ok\":false,\"error\":{\"code\":\"busy\","
                               "\"message\":\"too many clients\"}}\n";
    struct task *task = context;
    int fd = accept4(task->control.listener.fd, NULL, NULL, SOCKET_FLAGS);
    struct ucred peer;
    if (fd < 0)
        return;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) != 0 ||
        (peer.uid != geteuid() && peer.uid != 0)) {
        close(fd);
    } else if (!control_add_client(task, fd, fd)) {
        (void)!write(fd, busy, strlen(busy));
        close(fd);
    }
}

/* A socket that nothing listens on is what a killed cordon leaves. */
static void sweep(const struct sockaddr_un *address)
{
    struct stat file;
    if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return;
    /* A datagram tells a live stream socket (EPROTOTYPE) from a dead one, and disturbs neither. */
    int probe = socket(AF_UNIX, SOCK_DGRAM | SOCKET_FLAGS, 0);
    if (connect(probe, (const struct sockaddr *)address, sizeof *address) && errno == ECONNREFUSED)
        unlink(address->sun_path);
    close(probe);
}

/* It gets its name only once it listens, so a client that sees the name can connect. */
static bool publish(int fd, const struct sockaddr_un *draft, const char *path)
{
    mode_t usual = umask(0177);
    bool bound = bind(fd, (const struct sockaddr *)draft, sizeof *draft) == 0;
    umask(usual);
    if (!bound)
        return false;
    bool published = listen(fd, CONTROL_CLIENTS_MAX) == 0 && link(draft->sun_path, path) == 0;
    int cause = errno;
    unlink(draft->sun_path);
    errno = cause;
    return published;
}

bool control_listen(struct task *task)
{
    const char *path = option_value(task->options, OPTION_CONTROL);
    if (!path)
        return true;
    struct sockaddr_un address = {AF_UNIX, ""}, draft = {AF_UNIX, ""};
    if (strlen(path) > sizeof draft.sun_path - 2)
        return fail(&task->error,
                    "--control: a socket's path may have %zu bytes; use a shorter or "
                    "relative one",
                    sizeof draft.sun_path - 2);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    snprintf(draft.sun_path, sizeof draft.sun_path, "%s~", path);
    sweep(&address);
    sweep(&draft);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCKET_FLAGS, 0);
    if (fd < 0 || !publish(fd, &draft, path))
        return errno == EEXIST
                   ? fail(&task->error, "--control: %s is in use, or is not a socket", path)
                   : fail_errno(&task->error, "--control: cannot listen on %s", path);
    task->control.path = path;
    task->control.listener = (struct watch){fd, POLLIN, 0, accept_client, task};
    loop_add(&task->loop, &task->control.listener);
    return true;
}

void control_unlisten(struct task *task)
{
    if (!task->control.path)
        return;
    unlink(task->control.path);
    loop_remove(&task->loop, &task->control.listener);
    close(task->control.listener.fd);
    task->control.path = NULL;
}

#include "clients/oci/surroundings.h"

#include <errno.h>
#include <fcntl.h>
#include <pty.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>
#include <utmp.h>

/* As runc does: one message, with the terminal's name and one descriptor. */
static bool send_master(const char *path, int master)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    errno = ENAMETOOLONG;
    if (strlen(path) >= sizeof address.sun_path)
        return false;
    memcpy(address.sun_path, path, strlen(path) + 1);
    char name[] = "/dev/ptmx";
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof master)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){name, strlen(name)},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = (struct cmsghdr *)control;
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof master), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &master, sizeof master);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
           sendmsg(fd, &message, MSG_NOSIGNAL) > 0 && close(fd) == 0;
}

bool take_console(const char *socket_path, const struct bundle *bundle, struct error *error)
{
    struct winsize size = {.ws_row = bundle->rows, .ws_col = bundle->columns};
    struct termios modes;
    int master, slave;
    if (openpty(&master, &slave, NULL, NULL, &size) != 0 || tcgetattr(slave, &modes) != 0)
        return fail_errno(error, "cannot make a terminal");
    modes.c_cc[VSUSP] = _POSIX_VDISABLE; /* there is no shell on the host to resume cordon */
    if (tcsetattr(slave, TCSANOW, &modes) != 0 || login_tty(slave) != 0)
        return fail_errno(error, "cannot take the terminal");
    return (send_master(socket_path, master) && close(master) == 0) ||
           fail_errno(error, "cannot send the terminal to --console-socket %s", socket_path);
}

bool enter_network(const struct bundle *bundle, bool has_network_grants, struct error *error)
{
    const char *path = bundle->network_path;
    if (path) {
        int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        return (fd >= 0 && setns(fd, CLONE_NEWNET) == 0 && close(fd) == 0) ||
               fail_errno(error, "cannot enter the network namespace %s", path);
    }
    /*
     * Even a task with no network needs the new namespace, because the caller may go on to
     * configure whichever one this pid is in. A user who cannot make one cannot configure the
     * host's either.
     */
    return !bundle->own_network || unshare(CLONE_NEWNET) == 0 ||
           (errno == EPERM && !has_network_grants) ||
           fail_errno(error, "cannot make the network namespace that the bundle asks for");
}

bool set_oom_score(const char *adjustment, struct error *error)
{
    CLEANUP(close_fd) int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd < 0 || !write_all(fd, adjustment, strlen(adjustment)))
        return fail_errno(error, "cannot set process.oomScoreAdj to %s", adjustment);
    return true;
}

bool use_resolver(const char *path, struct error *error)
{
    /* As a slave, the copy of the mounts does not keep the host from undoing them. */
    return (unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0 &&
            mount(path, "/etc/resolv.conf", NULL, MS_BIND, NULL) == 0) ||
           fail_errno(error, "cannot use the resolv_conf %s", path);
}

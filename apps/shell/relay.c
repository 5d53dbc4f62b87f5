#include "apps/shell/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/io.h"

struct relay {
    struct watch connecting;
    uint16_t port;
    int family;          /* of the present attempt */
    int directions_open; /* once it is connected */
};

static void end_direction(struct channel *channel)
{
    struct relay *relay = channel->state;
    if (--relay->directions_open == 0)
        channel_end(channel, 0, 0, NULL);
}

static void output_ended(struct channel *channel, int error)
{
    if (error) {
        channel_end(channel, error, 0, NULL);
        return;
    }
    channel_tell(channel, SHELL_EOF, 0);
    end_direction(channel);
}

/* A server may answer and close without reading all, and its answer must still arrive. */
static void input_ended(struct channel *channel, int error)
{
    (void)error;
    shutdown(channel->inlet.fd, SHUT_WR);
    end_direction(channel);
}

static void release(struct channel *channel)
{
    struct relay *relay = channel->state;
    close_fd(&relay->connecting.fd);
    loop_remove(&channel->shell->loop, &relay->connecting);
}

static const struct channel_hooks hooks = {
    .output_ended = output_ended,
    .input_ended = input_ended,
    .release = release,
};

/* Returns 0 if the attempt is under way, or else an errno. */
static int dial(struct relay *relay, int family)
{
    struct sockaddr_in ipv4 = {AF_INET, htons(relay->port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct sockaddr_in6 ipv6 = {AF_INET6, htons(relay->port), 0, IN6ADDR_LOOPBACK_INIT, 0};

    close_fd(&relay->connecting.fd);
    int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    relay->connecting.fd = fd;
    relay->family = family;
    if (fd < 0)
        return errno;

    int result = family == AF_INET ? connect(fd, (struct sockaddr *)&ipv4, sizeof ipv4)
                                   : connect(fd, (struct sockaddr *)&ipv6, sizeof ipv6);
    return result == 0 || errno == EINPROGRESS ? 0 : errno;
}

/* A server that was told "localhost" may listen on ::1 alone. */
static void attempt_failed(struct channel *channel, int error)
{
    struct relay *relay = channel->state;
    if (relay->family == AF_INET && error == ECONNREFUSED && dial(relay, AF_INET6) == 0)
        return;
    channel_end(channel, error, 0, NULL);
}

static void attempt_ended(void *context)
{
    struct channel *channel = context;
    struct relay *relay = channel->state;
    int fd = relay->connecting.fd, error = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error) {
        attempt_failed(channel, error);
        return;
    }

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    relay->connecting = (struct watch){.fd = -1};
    relay->directions_open = 2;
    channel->outlets[0].watch.fd = fd;
    channel->inlet.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (channel->inlet.fd < 0)
        channel_end(channel, errno, 0, NULL);
    else
        channel_tell(channel, SHELL_OPENED, 0);
}

void relay_start(const struct request *request)
{
    struct channel *channel = request->channel;
    if (request->value == 0 || request->value > UINT16_MAX) {
        channel_end(channel, EINVAL, 0, "a port is from 1 to 65535");
        return;
    }

    struct relay *relay = xcalloc(1, sizeof *relay);
    relay->port = (uint16_t)request->value;
    loop_watch(&channel->shell->loop, &relay->connecting, -1, POLLOUT, attempt_ended, channel);
    channel->state = relay;
    channel->hooks = &hooks;

    int error = dial(relay, AF_INET);
    if (error)
        attempt_failed(channel, error);
}

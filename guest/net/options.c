/* getsockopt and setsockopt. */
#include <linux/tcp.h>

#include "guest/kernel/syscall.h"
#include "guest/lib/string.h"
#include "guest/net/inet.h"

#define BUFFER_MAX         (4 * (int)MIB)
#define SEND_BUFFER_MIN    4608
#define RECEIVE_BUFFER_MIN 2304
#define CONGESTION_CONTROL "reno"
#define NAME_SIZE          16

/* The states that TCP_INFO reports. */
#define TCP_ESTABLISHED 1
#define TCP_SYN_SENT    2
#define TCP_CLOSE       7
#define TCP_CLOSE_WAIT  8
#define TCP_LISTEN      10

/* An option that holds a number. With a `most` of 1 it is a flag. */
static const struct number_option {
    short level, name;
    int initial, least, most;
} numbers[OPTION_COUNT] = {
    [OPTION_SEND_BUFFER] = {SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_DEFAULT, 0, 0},
    [OPTION_RECEIVE_BUFFER] = {SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_DEFAULT, 0, 0},
    [OPTION_LOW_WATER] = {SOL_SOCKET, SO_RCVLOWAT, 1, 0, 0},
    [OPTION_REUSE_ADDRESS] = {SOL_SOCKET, SO_REUSEADDR, 0, 0, 1},
    [OPTION_REUSE_PORT] = {SOL_SOCKET, SO_REUSEPORT, 0, 0, 1},
    [OPTION_BROADCAST] = {SOL_SOCKET, SO_BROADCAST, 0, 0, 1},
    [OPTION_URGENT_INLINE] = {SOL_SOCKET, SO_OOBINLINE, 0, 0, 1},
    [OPTION_PASS_CREDENTIALS] = {SOL_SOCKET, SO_PASSCRED, 0, 0, 1},
    [OPTION_TIMESTAMP] = {SOL_SOCKET, SO_TIMESTAMP_OLD, 0, 0, 1},
    [OPTION_V6_ONLY] = {IPPROTO_IPV6, IPV6_V6ONLY, 0, 0, 1},
    [OPTION_RECEIVE_ERRORS] = {IPPROTO_IP, IP_RECVERR, 0, 0, 1},
    [OPTION_RECEIVE_ERRORS6] = {IPPROTO_IPV6, IPV6_RECVERR, 0, 0, 1},
    [OPTION_TTL] = {IPPROTO_IP, IP_TTL, 64, 1, 255},
    [OPTION_TOS] = {IPPROTO_IP, IP_TOS, 0, 0, 255},
    [OPTION_HOP_LIMIT] = {IPPROTO_IPV6, IPV6_UNICAST_HOPS, 64, 0, 255},
    [OPTION_TRAFFIC_CLASS] = {IPPROTO_IPV6, IPV6_TCLASS, 0, 0, 255},
    [OPTION_RECEIVE_INFO] = {IPPROTO_IP, IP_PKTINFO, 0, 0, 1},
    [OPTION_RECEIVE_TTL] = {IPPROTO_IP, IP_RECVTTL, 0, 0, 1},
    [OPTION_RECEIVE_TOS] = {IPPROTO_IP, IP_RECVTOS, 0, 0, 1},
    [OPTION_RECEIVE_INFO6] = {IPPROTO_IPV6, IPV6_RECVPKTINFO, 0, 0, 1},
    [OPTION_RECEIVE_HOP_LIMIT] = {IPPROTO_IPV6, IPV6_RECVHOPLIMIT, 0, 0, 1},
    [OPTION_RECEIVE_TRAFFIC_CLASS] = {IPPROTO_IPV6, IPV6_RECVTCLASS, 0, 0, 1},

    /* These tune a network that delays and loses packets, so here they are only remembered. */
    [OPTION_NAMED_COUNT] = {SOL_SOCKET, SO_KEEPALIVE, 0, 0, 1},
    {SOL_SOCKET, SO_DEBUG, 0, 0, 1},
    {SOL_SOCKET, SO_DONTROUTE, 0, 0, 1},
    {SOL_SOCKET, SO_NO_CHECK, 0, 0, 1},
    {SOL_SOCKET, SO_PRIORITY, 0, INT32_MIN, INT32_MAX},
    {SOL_SOCKET, SO_MARK, 0, INT32_MIN, INT32_MAX},
    {IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_WANT, 0, IP_PMTUDISC_OMIT},
    {IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 0, 0, 1},
    {IPPROTO_IP, IP_MULTICAST_TTL, 1, 0, 255},
    {IPPROTO_IP, IP_MULTICAST_LOOP, 1, 0, 1},
    {IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_WANT, 0, IPV6_PMTUDISC_OMIT},
    {IPPROTO_IPV6, IPV6_DONTFRAG, 0, 0, 1},
    {IPPROTO_IPV6, IPV6_MULTICAST_HOPS, 1, 0, 255},
    {IPPROTO_IPV6, IPV6_MULTICAST_LOOP, 1, 0, 1},
    {IPPROTO_TCP, TCP_NODELAY, 0, 0, 1},
    {IPPROTO_TCP, TCP_CORK, 0, 0, 1},
    {IPPROTO_TCP, TCP_QUICKACK, 1, 0, 1},
    {IPPROTO_TCP, TCP_MAXSEG, 32767, 0, 32767},
    {IPPROTO_TCP, TCP_KEEPIDLE, 7200, 1, 32767},
    {IPPROTO_TCP, TCP_KEEPINTVL, 75, 1, 32767},
    {IPPROTO_TCP, TCP_KEEPCNT, 9, 1, 127},
    {IPPROTO_TCP, TCP_SYNCNT, 6, 1, 127},
    {IPPROTO_TCP, TCP_LINGER2, 60, INT32_MIN, INT32_MAX},
    {IPPROTO_TCP, TCP_DEFER_ACCEPT, 0, 0, INT32_MAX},
    {IPPROTO_TCP, TCP_WINDOW_CLAMP, 0, 0, INT32_MAX},
    {IPPROTO_TCP, TCP_USER_TIMEOUT, 0, 0, INT32_MAX},
    {IPPROTO_TCP, TCP_NOTSENT_LOWAT, 0, INT32_MIN, INT32_MAX},
    {IPPROTO_TCP, TCP_FASTOPEN, 0, 0, INT32_MAX},
    {IPPROTO_TCP, TCP_FASTOPEN_CONNECT, 0, 0, 1},
    {SOL_NETLINK, NETLINK_EXT_ACK, 0, 0, 1},
};

union value {
    int number;
    struct timeval time;
    struct linger linger;
    struct ucred credentials;
    struct tcp_info info;
    char name[NAME_SIZE];
};

void options_init(struct socket *socket)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        socket->settings.values[i] = numbers[i].initial;
}

static int find_number(int level, int name)
{
    for (int i = 0; i < OPTION_COUNT && numbers[i].name; i++) {
        if (numbers[i].level == level && numbers[i].name == name)
            return i;
    }
    return -ENOPROTOOPT;
}

static int check_level(const struct socket *socket, int level)
{
    bool inet = socket->family == AF_INET || socket->family == AF_INET6;
    if (level == SOL_SOCKET || (level == IPPROTO_IP && inet) ||
        (level == IPPROTO_IPV6 && socket->family == AF_INET6) ||
        (level == IPPROTO_TCP && socket->protocol == &tcp_protocol) ||
        (level == SOL_NETLINK && socket->family == AF_NETLINK))
        return 0;
    return socket->family == AF_UNIX ? -EOPNOTSUPP : -ENOPROTOOPT;
}

static int set_number(struct socket *socket, int index, int value)
{
    const struct number_option *option = &numbers[index];
    if (index == OPTION_V6_ONLY && inet_of(socket)->local.port)
        return -EINVAL;
    if (index == OPTION_SEND_BUFFER || index == OPTION_RECEIVE_BUFFER) {
        /* Linux doubles it, to allow for its own bookkeeping. */
        value = 2 * (value < 0 ? BUFFER_MAX : MIN(value, BUFFER_MAX));
        value = MAX(value, index == OPTION_SEND_BUFFER ? SEND_BUFFER_MIN : RECEIVE_BUFFER_MIN);
    } else if (index == OPTION_LOW_WATER) {
        value = value < 0 ? INT32_MAX : MAX(value, 1);
    } else if (option->most == 1) {
        value = value != 0;
    } else if (value == -1 && option->most == 255) {
        value = option->initial;
    } else if (value < option->least || value > option->most) {
        return -EINVAL;
    }
    socket->settings.values[index] = value;
    wake_all(&socket->queue, 0);
    return 0;
}

static int set_timeout(u64 *timeout, const union value *value, size_t size)
{
    if (size < sizeof value->time)
        return -EINVAL;
    if (value->time.tv_sec >= 0)
        return timeval_to_ns(value->time, timeout) ? -EDOM : 0;
    *timeout = 1;
    return 0;
}

static int set_option(struct socket *socket, int level, int name, union value *value, size_t size)
{
    if (level == IPPROTO_TCP && name == TCP_CONGESTION)
        return memcmp(value->name, CONGESTION_CONTROL, sizeof CONGESTION_CONTROL) ? -ENOENT : 0;
    if (level == SOL_SOCKET) {
        switch (name) {
        case SO_RCVTIMEO_OLD:
        case SO_RCVTIMEO_NEW:
            return set_timeout(&socket->settings.receive_timeout, value, size);
        case SO_SNDTIMEO_OLD:
        case SO_SNDTIMEO_NEW:
            return set_timeout(&socket->settings.send_timeout, value, size);
        case SO_LINGER:
            if (size < sizeof value->linger)
                return -EINVAL;
            socket->settings.linger = (struct linger){!!value->linger.on, value->linger.seconds};
            return 0;
        case SO_SNDBUFFORCE:
            name = SO_SNDBUF;
            break;
        case SO_RCVBUFFORCE:
            name = SO_RCVBUF;
            break;
        }
    }
    int index = find_number(level, name);
    if (index < 0)
        return index;
    /* IP's own options may be single bytes. */
    if (size < sizeof(int) && (level != IPPROTO_IP || !size))
        return -EINVAL;
    return set_number(socket, index, size < sizeof(int) ? (u8)value->number : value->number);
}

static u8 tcp_state(const struct socket *socket)
{
    static const u8 states[] = {
        [SOCKET_IDLE] = TCP_CLOSE,
        [SOCKET_CONNECTING] = TCP_SYN_SENT,
        [SOCKET_CONNECTED] = TCP_ESTABLISHED,
        [SOCKET_LISTENING] = TCP_LISTEN,
    };
    bool half_closed = socket->state == SOCKET_CONNECTED && socket->peer_finished;
    return half_closed ? TCP_CLOSE_WAIT : states[socket->state];
}

/* These return the value's size, or 0 for an option that is not theirs. */
static size_t get_tcp_option(const struct socket *socket, int name, union value *value)
{
    if (name == TCP_CONGESTION) {
        memcpy(value->name, CONGESTION_CONTROL, sizeof CONGESTION_CONTROL);
        return sizeof value->name;
    }
    if (name != TCP_INFO)
        return 0;
    value->info.tcpi_state = tcp_state(socket);
    value->info.tcpi_snd_mss = value->info.tcpi_rcv_mss = NET_TCP_MSS;
    value->info.tcpi_pmtu = NET_MTU;
    return sizeof value->info;
}

static size_t get_socket_option(struct socket *socket, int name, union value *value)
{
    switch (name) {
    case SO_RCVTIMEO_OLD:
    case SO_RCVTIMEO_NEW:
        value->time = timeval_from_ns(socket->settings.receive_timeout);
        return sizeof value->time;
    case SO_SNDTIMEO_OLD:
    case SO_SNDTIMEO_NEW:
        value->time = timeval_from_ns(socket->settings.send_timeout);
        return sizeof value->time;
    case SO_LINGER:
        value->linger = socket->settings.linger;
        return sizeof value->linger;
    case SO_PEERCRED:
        value->credentials = socket->peer_credentials;
        return sizeof value->credentials;
    case SO_ERROR:
        value->number = -socket_take_error(socket);
        break;
    case SO_TYPE:
        value->number = socket->type;
        break;
    case SO_DOMAIN:
        value->number = socket->family;
        break;
    case SO_PROTOCOL:
        value->number = socket->protocol_number;
        break;
    case SO_ACCEPTCONN:
        value->number = socket->state == SOCKET_LISTENING;
        break;
    case SO_SNDLOWAT:
        value->number = 1;
        break;
    default:
        return 0;
    }
    return sizeof value->number;
}

static int get_option(struct socket *socket, int level, int name, uaddr out, uaddr size_address)
{
    int room;
    if (copy_from_user(&room, size_address, sizeof room))
        return -EFAULT;
    if (room < 0)
        return -EINVAL;
    union value value;
    memset(&value, 0, sizeof value);
    size_t size = level == SOL_SOCKET    ? get_socket_option(socket, name, &value)
                  : level == IPPROTO_TCP ? get_tcp_option(socket, name, &value)
                                         : 0;
    /* No packet here has IP options, and sshd asks. */
    if (!size && !(level == IPPROTO_IP && name == IP_OPTIONS)) {
        int index = find_number(level, name);
        if (index < 0)
            return index;
        value.number = socket->settings.values[index];
        size = sizeof value.number;
    }
    size = MIN(size, (size_t)room);
    return copy_to_user(out, &value, size) ?: int_to_user(size_address, (long)size);
}

SYSCALL(setsockopt, int fd, int level, int name, uaddr in, int size)
{
    struct file *file;
    int error = fd_get_kind(fd, &socket_ops, -ENOTSOCK, &file);
    if (error)
        return error;
    union value value = {.name = ""};
    error = size < 0 ? -EINVAL : check_level(file->private, level);
    if (!error)
        error = copy_from_user(&value, in, MIN((size_t)size, NAME_SIZE));
    if (!error)
        error = set_option(file->private, level, name, &value, (size_t)size);
    file_put(file);
    return error;
}

SYSCALL(getsockopt, int fd, int level, int name, uaddr out, uaddr size_address)
{
    struct file *file;
    int error = fd_get_kind(fd, &socket_ops, -ENOTSOCK, &file);
    if (error)
        return error;
    if (check_level(file->private, level))
        error = -EOPNOTSUPP;
    else
        error = get_option(file->private, level, name, out, size_address);
    file_put(file);
    return error;
}

/* The network interfaces, as programs list them: by ioctl, and over a routing netlink socket. */
#include <linux/rtnetlink.h>
#include <linux/sockios.h>

#include "guest/lib/format.h"
#include "guest/lib/string.h"
#include "guest/mm/heap.h"
#include "guest/net/link.h"
#include "guest/proc/process.h"

/* From <linux/if.h> and <linux/if_arp.h>, which need the C library. */
#define IFNAMSIZ        16
#define IFF_UP          0x1
#define IFF_LOOPBACK    0x8
#define IFF_RUNNING     0x40
#define IFF_NOARP       0x80
#define ARPHRD_ETHER    1
#define ARPHRD_LOOPBACK 772

#define MAC_SIZE 6

struct ifreq {
    char name[IFNAMSIZ];
    union {
        struct sockaddr_in address;
        struct {
            u16 type;
            u8 bytes[MAC_SIZE];
        } hardware;
        int number;
        u64 whole[3];
    };
};

struct ifconf {
    int size;
    uaddr requests;
};

static const struct interface {
    char name[IFNAMSIZ];
    int index, mtu;
    u16 type, flags;
    u8 mac[MAC_SIZE];
    u32 address;
    u8 prefix_length;
} interfaces[] = {
    {"lo", LOOPBACK_INDEX, 65536, ARPHRD_LOOPBACK, IFF_UP | IFF_LOOPBACK | IFF_RUNNING, "",
     INADDR_LOOPBACK, 8},
    {"eth0", LINK_INDEX, NET_MTU, ARPHRD_ETHER, IFF_UP | IFF_NOARP | IFF_RUNNING, NET_GUEST_MAC,
     NET_GUEST_ADDRESS, NET_PREFIX_LENGTH},
};

static size_t interface_count(void)
{
    return link_exists() ? 2 : 1;
}

static struct sockaddr_in ipv4_address(u32 address)
{
    return (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = swap32(address)};
}

static int list_addresses(uaddr argument)
{
    struct ifconf list;
    if (copy_from_user(&list, argument, sizeof list))
        return -EFAULT;
    size_t count = interface_count();
    if (list.requests)
        count = MIN(count, (size_t)MAX(list.size, 0) / sizeof(struct ifreq));
    for (size_t i = 0; list.requests && i < count; i++) {
        struct ifreq request = {.whole = {0}};
        memcpy(request.name, interfaces[i].name, IFNAMSIZ);
        request.address = ipv4_address(interfaces[i].address);
        if (copy_to_user(list.requests + i * sizeof request, &request, sizeof request))
            return -EFAULT;
    }
    return int_to_user(argument, (long)(count * sizeof(struct ifreq)));
}

static int describe(const struct interface *interface, unsigned question, struct ifreq *answer)
{
    memcpy(answer->name, interface->name, IFNAMSIZ);
    switch (question) {
    case SIOCGIFNAME:
    case SIOCGIFINDEX:
        answer->number = interface->index;
        return 0;
    case SIOCGIFFLAGS:
        answer->number = interface->flags;
        return 0;
    case SIOCGIFMTU:
        answer->number = interface->mtu;
        return 0;
    case SIOCGIFMETRIC:
    case SIOCGIFTXQLEN:
        answer->number = 0;
        return 0;
    case SIOCGIFADDR:
    case SIOCGIFDSTADDR:
        answer->address = ipv4_address(interface->address);
        return 0;
    case SIOCGIFBRDADDR:
        answer->address = ipv4_address(INADDR_ANY);
        return 0;
    case SIOCGIFNETMASK:
        answer->address = ipv4_address(~(UINT32_MAX >> interface->prefix_length));
        return 0;
    case SIOCGIFHWADDR:
        answer->hardware.type = interface->type;
        memcpy(answer->hardware.bytes, interface->mac, MAC_SIZE);
        return 0;
    default:
        return -EOPNOTSUPP;
    }
}

long interface_ioctl(unsigned request, uaddr argument)
{
    if (request == SIOCGIFCONF)
        return list_addresses(argument);
    if (request < SIOCGIFNAME || request > SIOCETHTOOL)
        return -ENOTTY;
    struct ifreq data;
    if (copy_from_user(&data, argument, sizeof data))
        return -EFAULT;
    for (size_t i = 0; i < interface_count(); i++) {
        if (request == SIOCGIFNAME ? data.number == interfaces[i].index
                                   : strncmp(data.name, interfaces[i].name, IFNAMSIZ) == 0)
            return describe(&interfaces[i], request, &data)
                       ?: copy_to_user(argument, &data, sizeof data);
    }
    return -ENODEV;
}

struct netlink_socket {
    struct socket socket;
    u32 port;
};

/* The answer to one request: any number of messages. */
struct answer {
    struct text text;
    struct nlmsghdr header;
    size_t start; /* of the last message */
};

static void append(struct answer *answer, const void *bytes, size_t size)
{
    text_append(&answer->text, bytes, size);
    text_append(&answer->text, "\0\0\0", NLMSG_ALIGN(size) - size);
    ((struct nlmsghdr *)(answer->text.data + answer->start))->nlmsg_len =
        (u32)(answer->text.size - answer->start);
}

static void add_message(struct answer *answer, u16 type, const void *body, size_t size)
{
    answer->start = answer->text.size;
    answer->header.nlmsg_type = type;
    answer->header.nlmsg_flags = type == NLMSG_ERROR ? 0 : NLM_F_MULTI;
    append(answer, &answer->header, sizeof answer->header);
    append(answer, body, size);
}

static void add_attribute(struct answer *answer, u16 type, const void *value, size_t size)
{
    append(answer, &(struct rtattr){(u16)RTA_LENGTH(size), type}, sizeof(struct rtattr));
    append(answer, value, size);
}

static void add_link(struct answer *answer, const struct interface *interface)
{
    struct ifinfomsg link = {
        .ifi_type = interface->type, .ifi_index = interface->index, .ifi_flags = interface->flags};
    add_message(answer, RTM_NEWLINK, &link, sizeof link);
    add_attribute(answer, IFLA_IFNAME, interface->name, strlen(interface->name) + 1);
    add_attribute(answer, IFLA_MTU, &interface->mtu, sizeof interface->mtu);
    add_attribute(answer, IFLA_ADDRESS, interface->mac, MAC_SIZE);
}

static void add_addresses(struct answer *answer, const struct interface *interface, u8 family)
{
    bool loopback = interface->flags & IFF_LOOPBACK;
    struct ifaddrmsg entry = {AF_INET, interface->prefix_length, IFA_F_PERMANENT,
                              loopback ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE, (u32)interface->index};
    if (family != AF_INET6) {
        u32 address = swap32(interface->address);
        add_message(answer, RTM_NEWADDR, &entry, sizeof entry);
        add_attribute(answer, IFA_ADDRESS, &address, sizeof address);
        add_attribute(answer, IFA_LOCAL, &address, sizeof address);
        add_attribute(answer, IFA_LABEL, interface->name, strlen(interface->name) + 1);
    }
    if (family != AF_INET && loopback) {
        struct in6_addr address = {.s6_addr[15] = 1};
        entry.ifa_family = AF_INET6;
        entry.ifa_prefixlen = 8 * sizeof address;
        add_message(answer, RTM_NEWADDR, &entry, sizeof entry);
        add_attribute(answer, IFA_ADDRESS, &address, sizeof address);
    }
}

static void add_route(struct answer *answer, const struct interface *interface, u8 family)
{
    if (interface->flags & IFF_LOOPBACK || family == AF_INET6)
        return;
    struct rtmsg route = {.rtm_family = AF_INET,
                          .rtm_table = RT_TABLE_MAIN,
                          .rtm_protocol = RTPROT_BOOT,
                          .rtm_type = RTN_UNICAST};
    u32 gateway = swap32(NET_GATEWAY_ADDRESS);
    add_message(answer, RTM_NEWROUTE, &route, sizeof route);
    add_attribute(answer, RTA_GATEWAY, &gateway, sizeof gateway);
    add_attribute(answer, RTA_OIF, &interface->index, sizeof interface->index);
}

static struct netlink_socket *netlink_of(const struct socket *socket)
{
    return container_of(socket, struct netlink_socket, socket);
}

/* No message goes from one of these sockets to another, so ports need not differ. */
static int netlink_bind(struct socket *socket, const struct address *address)
{
    if (address->size < sizeof address->netlink || address->family != AF_NETLINK)
        return -EINVAL;
    netlink_of(socket)->port = address->netlink.nl_pid ?: (u32)current->process->pid;
    return 0;
}

static int netlink_connect(struct socket *socket, const struct address *address, u64 deadline)
{
    (void)deadline;
    if (address->family != AF_NETLINK || address->netlink.nl_pid)
        return -EINVAL;
    socket->state = SOCKET_CONNECTED;
    return 0;
}

static void netlink_name(const struct socket *socket, bool peer, struct address *address)
{
    *address = (struct address){.size = sizeof address->netlink, .family = AF_NETLINK};
    address->netlink.nl_pid = peer ? 0 : netlink_of(socket)->port;
}

static long netlink_send(struct socket *socket, struct message *message)
{
    struct netlink_socket *self = netlink_of(socket);
    struct {
        struct nlmsghdr header;
        u8 family;
    } request = {0};
    size_t size = message->data.left;
    if (iter_take(&message->data, &request, sizeof request) < sizeof request.header)
        return size < sizeof request.header ? -EINVAL : -EFAULT;
    if (socket->queued >= SOCKET_BUFFER_DEFAULT)
        return -ENOBUFS;
    self->port = self->port ?: (u32)current->process->pid;

    struct answer answer = {
        .header = {.nlmsg_seq = request.header.nlmsg_seq, .nlmsg_pid = self->port}};
    u16 type = request.header.nlmsg_type;
    if (request.header.nlmsg_flags & NLM_F_DUMP &&
        (type == RTM_GETLINK || type == RTM_GETADDR || type == RTM_GETROUTE)) {
        for (size_t i = 0; i < interface_count(); i++) {
            if (type == RTM_GETLINK)
                add_link(&answer, &interfaces[i]);
            else if (type == RTM_GETADDR)
                add_addresses(&answer, &interfaces[i], request.family);
            else
                add_route(&answer, &interfaces[i], request.family);
        }
        add_message(&answer, NLMSG_DONE, &(int){0}, sizeof(int));
    } else {
        struct nlmsgerr refusal = {-EOPNOTSUPP, request.header};
        add_message(&answer, NLMSG_ERROR, &refusal, sizeof refusal);
    }
    struct packet *packet = packet_create();
    netlink_name(socket, true, &packet->source);
    bytes_append(&packet->data, answer.text.data, answer.text.size);
    kfree(answer.text.data);
    socket_deliver(socket, packet);
    return (long)size;
}

static unsigned netlink_poll(struct socket *socket)
{
    (void)socket;
    return POLL_WRITABLE;
}

const struct protocol netlink_protocol = {
    .size = sizeof(struct netlink_socket),
    .bind = netlink_bind,
    .connect = netlink_connect,
    .name = netlink_name,
    .send = netlink_send,
    .receive = datagram_receive,
    .poll = netlink_poll,
    .close = socket_free,
};

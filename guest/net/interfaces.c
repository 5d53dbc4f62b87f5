/* The network interfaces, as programs list them: by ioctl, and over a routing netlink socket. */
#include <linux/rtnetlink.h>
#include <linux/sockios.h>

#include "guest/lib/format.h"
#include "guest/lib/string.h"
#include "guest/net/census.h"
#include "guest/net/link.h"
#include "guest/net/netlink.h"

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

static void add_link(struct answer *answer, const struct interface *interface)
{
    struct ifinfomsg link = {
        .ifi_type = interface->type, .ifi_index = interface->index, .ifi_flags = interface->flags};
    answer_add_message(answer, RTM_NEWLINK, &link, sizeof link);
    answer_add_attribute(answer, IFLA_IFNAME, interface->name, strlen(interface->name) + 1);
    answer_add_attribute(answer, IFLA_MTU, &interface->mtu, sizeof interface->mtu);
    answer_add_attribute(answer, IFLA_ADDRESS, interface->mac, MAC_SIZE);
}

static void add_addresses(struct answer *answer, const struct interface *interface, u8 family)
{
    bool loopback = interface->flags & IFF_LOOPBACK;
    struct ifaddrmsg entry = {AF_INET, interface->prefix_length, IFA_F_PERMANENT,
                              loopback ? RT_SCOPE_HOST : RT_SCOPE_UNIVERSE, (u32)interface->index};
    if (family != AF_INET6) {
        u32 address = swap32(interface->address);
        answer_add_message(answer, RTM_NEWADDR, &entry, sizeof entry);
        answer_add_attribute(answer, IFA_ADDRESS, &address, sizeof address);
        answer_add_attribute(answer, IFA_LOCAL, &address, sizeof address);
        answer_add_attribute(answer, IFA_LABEL, interface->name, strlen(interface->name) + 1);
    }
    if (family != AF_INET && loopback) {
        struct in6_addr address = {.s6_addr[15] = 1};
        entry.ifa_family = AF_INET6;
        entry.ifa_prefixlen = 8 * sizeof address;
        answer_add_message(answer, RTM_NEWADDR, &entry, sizeof entry);
        answer_add_attribute(answer, IFA_ADDRESS, &address, sizeof address);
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
    answer_add_message(answer, RTM_NEWROUTE, &route, sizeof route);
    answer_add_attribute(answer, RTA_GATEWAY, &gateway, sizeof gateway);
    answer_add_attribute(answer, RTA_OIF, &interface->index, sizeof interface->index);
}

/* RTM_GETLINK for one link, which the request names by its index or in an attribute. */
static int add_named_link(struct answer *answer, const struct request *request)
{
    struct ifinfomsg wanted;
    memcpy(&wanted, request->body, sizeof wanted);

    const char *name = "";
    struct rtattr attribute;
    size_t at = sizeof wanted;
    for (; at + sizeof attribute + IFNAMSIZ <= sizeof request->body;
         at += RTA_ALIGN(attribute.rta_len)) {
        memcpy(&attribute, request->body + at, sizeof attribute);
        if (attribute.rta_len < sizeof attribute)
            break;
        if (attribute.rta_type == IFLA_IFNAME)
            name = (const char *)request->body + at + sizeof attribute;
    }

    for (size_t i = 0; i < interface_count(); i++) {
        if (interfaces[i].index == wanted.ifi_index ||
            !strncmp(interfaces[i].name, name, IFNAMSIZ)) {
            add_link(answer, &interfaces[i]);
            return 0;
        }
    }
    return -ENODEV;
}

int netlink_answer_route(struct answer *answer, const struct request *request)
{
    u16 type = request->header.nlmsg_type;
    u8 family = request->body[0];
    if (!request_is_dump(request))
        return type == RTM_GETLINK ? add_named_link(answer, request) : -EOPNOTSUPP;

    /* With no ARP, there are never any neighbours. */
    if (type == RTM_GETNEIGH)
        return 0;
    if (type != RTM_GETLINK && type != RTM_GETADDR && type != RTM_GETROUTE)
        return -EOPNOTSUPP;

    for (size_t i = 0; i < interface_count(); i++) {
        if (type == RTM_GETLINK)
            add_link(answer, &interfaces[i]);
        else if (type == RTM_GETADDR)
            add_addresses(answer, &interfaces[i], family);
        else
            add_route(answer, &interfaces[i], family);
    }
    return 0;
}

/* Traffic is not counted. */
void census_show_interfaces(struct text *out)
{
    text_printf(out,
                "Inter-|   Receive                                                |  Transmit\n"
                " face |bytes    packets errs drop fifo frame compressed multicast|"
                "bytes    packets errs drop fifo colls carrier compressed\n");
    for (size_t i = 0; i < interface_count(); i++)
        text_printf(out, "%6s: 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0\n", interfaces[i].name);
}

void census_show_routes(struct text *out)
{
    text_printf(
        out,
        "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n");
    if (link_exists())
        text_printf(out, "eth0\t00000000\t%08X\t0003\t0\t0\t0\t00000000\t0\t0\t0\n",
                    swap32(NET_GATEWAY_ADDRESS));
}

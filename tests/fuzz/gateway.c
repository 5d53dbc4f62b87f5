#include "tests/fuzz/gateway.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <sys/socket.h>

#include "guest/net/wire.h"
#include "net/gateway/link.h"
#include "net/gateway/serve.h"

struct __attribute__((packed)) segment {
    struct net_ethernet ethernet;
    struct net_ip ip;
    struct net_tcp tcp;
    char data[NET_TCP_MSS];
};

static struct gateway gateway;
static struct segment segment;
static struct {
    int fd;
    bool connected;
    uint16_t port;
    uint32_t server, sequence, acknowledged;
    struct input unsent; /* until the handshake is over */
} guest;

static void connecting(struct link_connection *connection)
{
    if (connection)
        fiber_start(serve_connection, connection, NULL);
}

static void read_frames(void *link)
{
    while (receive_frames(link))
        fiber_park(gateway.link.fd, POLLIN);
}

static void start_once(void)
{
    if (guest.fd)
        return;
    guest.fd = channel_of_own(&gateway.link.fd);
    gateway.link.owner = &gateway;
    gateway.link.connecting = connecting;
    gateway.link.transport = transport_make_method();
    guest.server = address_book_assign(&gateway.link.addresses, "api.test");
    fiber_start(read_frames, &gateway.link, NULL);
}

static void send_segment(uint8_t flags, struct input bytes)
{
    size_t size = offsetof(struct segment, data) + MIN(bytes.size, sizeof segment.data);
    segment.ethernet.type = htons(ETH_P_IP);
    segment.ip = (struct net_ip){.version_and_words = NET_IP_PLAIN,
                                 .size = htons((uint16_t)(size - sizeof segment.ethernet)),
                                 .protocol = IPPROTO_TCP,
                                 .source = htonl(NET_GUEST_ADDRESS),
                                 .destination = htonl(guest.server)};
    segment.tcp = (struct net_tcp){htons(guest.port),         htons(80),     htonl(guest.sequence),
                                   htonl(guest.acknowledged), NET_TCP_PLAIN, flags,
                                   .window = UINT16_MAX};
    memcpy(segment.data, bytes.data ?: "", size - offsetof(struct segment, data));
    send(guest.fd, &segment, size, 0);
    guest.sequence += (uint32_t)bytes.size + (flags == NET_TCP_SYN);
}

void guest_send(struct input bytes)
{
    start_once();
    if (guest.connected) {
        send_segment(NET_TCP_ACK, bytes);
        return;
    }
    guest.connected = true;
    guest.port++;
    guest.sequence = guest.acknowledged = 0;
    guest.unsent = bytes;
    send_segment(NET_TCP_SYN, (struct input){0});
}

void guest_end(bool reset)
{
    if (guest.connected)
        send_segment(reset ? NET_TCP_RST : NET_TCP_FIN | NET_TCP_ACK, (struct input){0});
    guest.connected = false;
}

bool guest_receive(struct buffer *out)
{
    ssize_t size = guest.fd ? recv(guest.fd, &segment, sizeof segment, 0) : -1;
    if (size < 0)
        return false;
    REQUIRE((size_t)size >= offsetof(struct segment, data));
    buffer_append(out, segment.data, (size_t)size - offsetof(struct segment, data));
    if (segment.tcp.flags & NET_TCP_SYN && ntohs(segment.tcp.destination) == guest.port) {
        guest.acknowledged = ntohl(segment.tcp.sequence) + 1;
        send_segment(NET_TCP_ACK, guest.unsent);
    }
    return true;
}

void gateway_reset(void)
{
    guest.connected = false;
    guest.port = 0;
    guest.unsent = (struct input){0};
    tcp_reset_all(&gateway.link);
}

bool gateway_is_empty(void)
{
    return gateway.link.connection_count == 0;
}

/*
 * The gateway's link layer. For `dns` an input is one query. For `frames` it is the moves of a
 * guest and of the connections' owners, each a letter, a number for the connection, and operands:
 *
 *   f  bytes                              a raw frame; the number is its size
 *   t  flags:1 skip:1 size:2 window:2     a segment, `skip` past the next sequence number
 *   o                                     calls the guest, which answers with `t`
 *   x                                     a restart
 *   a, s, c, k                            accepts, shuts down, closes, closes with a reset
 *   r, w  size:2                          reads, writes
 */
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "guest/net/wire.h"
#include "net/gateway/link.h"
#include "net/gateway/session.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/release.h"

#define CONNECTIONS 4
#define PERIOD      251
#define DNS_HEADER  12

struct __attribute__((packed)) frame {
    struct net_ethernet ethernet;
    struct net_ip ip;
    uint8_t payload[NET_MTU - sizeof(struct net_ip)];
};

struct owner {
    struct link_connection *connection;
    BIO *transport; /* once it is accepted */
    uint32_t next;  /* the sequence number of the next byte to read */
};

struct world {
    struct link link; /* first, so that its callbacks can get from it to the rest */
    int guest;
    struct owner owners[CONNECTIONS];
    uint32_t sequences[CONNECTIONS];
    bool unruly; /* the guest has sent bytes that do not follow the pattern */
    bool granted;
};

static struct frame frame;

/* The byte at each sequence number is fixed, so a reader can tell any loss or disorder. */
static const uint8_t *pattern_at(uint32_t sequence)
{
    static uint8_t pattern[64 * KIB + PERIOD];
    if (!pattern[1])
        for (size_t i = 0; i < sizeof pattern; i++)
            pattern[i] = (uint8_t)(i % PERIOD);
    return pattern + sequence % PERIOD;
}

static bool name_granted(struct link *link, const char *name)
{
    size_t size = strlen(name);
    REQUIRE(size && size == strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_."));
    REQUIRE(name[0] != '.' && name[size - 1] != '.' && !strstr(name, ".."));
    return ((struct world *)link)->granted = name[0] == 'a';
}

/* One whose place is taken is never answered. */
static void connecting(struct link_connection *connection)
{
    if (!connection)
        return;
    struct owner *owner =
        &((struct world *)connection->link)->owners[connection->port % CONNECTIONS];
    REQUIRE(*connection->host);
    if (!owner->connection)
        *owner = (struct owner){connection, NULL, 1};
}

static void begin(struct world *world)
{
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    *world =
        (struct world){{ends[1], name_granted, connecting, .transport = transport_make_method()},
                       .guest = ends[0]};
}

static void end(struct world *world)
{
    struct link *link = &world->link;
    close(world->guest);
    for (size_t i = 0; i < CONNECTIONS; i++)
        BIO_free(world->owners[i].transport);
    while (link->connection_count)
        tcp_close(link->connections[0], true);
    address_book_free(&link->addresses);
    REQUIRE(!link->large_window_count);
    BIO_meth_free(link->transport);
    close(link->fd);
}

static void send_packet(struct world *world, uint8_t protocol, size_t size)
{
    frame.ethernet.type = htons(ETH_P_IP);
    frame.ip = (struct net_ip){.version_and_words = NET_IP_PLAIN,
                               .size = htons((uint16_t)(sizeof frame.ip + size)),
                               .protocol = protocol,
                               .source = htonl(NET_GUEST_ADDRESS),
                               .destination = htonl(NET_GATEWAY_ADDRESS)};
    send(world->guest, &frame, offsetof(struct frame, payload) + size, 0);
}

/* Returns the size of the payload of the gateway's next frame, or 0. */
static size_t receive_packet(struct world *world)
{
    ssize_t size = recv(world->guest, &frame, sizeof frame, MSG_TRUNC);
    if (size < 0)
        return 0;
    REQUIRE((size_t)size == sizeof frame.ethernet + ntohs(frame.ip.size));
    REQUIRE(frame.ip.destination == htonl(NET_GUEST_ADDRESS));
    return (size_t)size - offsetof(struct frame, payload);
}

/* The guest takes its frames at once, since the gateway would wait for that. */
static void turn(struct world *world)
{
    REQUIRE(receive_frames(&world->link));
    while (receive_packet(world))
        continue;
}

static void send_segment(struct world *world, uint8_t number, struct input *input)
{
    uint32_t *next = &world->sequences[number % CONNECTIONS];
    struct net_tcp header = {.destination = htons(number % CONNECTIONS),
                             .acknowledged = htonl(1),
                             .words = NET_TCP_PLAIN,
                             .flags = input_byte(input)};
    uint32_t sequence = *next + input_byte(input);
    sequence = header.flags & NET_TCP_SYN ? 0 : sequence;
    size_t size = input_number(input, 2) % (NET_TCP_MSS + 1);
    header.sequence = htonl(sequence);
    header.window = (uint16_t)input_number(input, 2);
    memcpy(frame.payload, &header, sizeof header);
    memcpy(frame.payload + sizeof header, pattern_at(sequence), size);
    send_packet(world, IPPROTO_TCP, sizeof header + size);
    *next = sequence + (uint32_t)size + !!(header.flags & (NET_TCP_SYN | NET_TCP_FIN));
}

/* The connection is given the ports that `t` uses. */
static BIO *open_transport(struct link_connection *connection)
{
    BIO *transport = BIO_new(connection->link->transport);
    BIO_set_data(transport, connection);
    return transport;
}

static void call_guest(struct world *world, struct owner *owner, uint8_t number)
{
    struct link_connection *connection = tcp_call(&world->link, 0);
    if (!connection)
        return;
    connection->port = number % CONNECTIONS;
    *owner = (struct owner){connection, open_transport(connection), 1};
}

static void move_owner(struct world *world, struct owner *owner, uint8_t letter, size_t size)
{
    if (letter == 'a' && !owner->transport) {
        tcp_accept(owner->connection);
        owner->transport = open_transport(owner->connection);
    } else if (letter == 's' && owner->transport) {
        tcp_shutdown(owner->connection);
    } else if (letter == 'c' || letter == 'k') {
        tcp_close(owner->connection, letter == 'k');
        BIO_free(owner->transport);
        *owner = (struct owner){0};
    } else if (letter == 'w' && size && owner->transport) {
        ssize_t count = BIO_write(owner->transport, pattern_at(0), (int)size);
        REQUIRE(count && count <= (ssize_t)size);
    } else if (letter == 'r' && size && owner->transport) {
        static uint8_t bytes[64 * KIB];
        ssize_t result = BIO_read(owner->transport, bytes, (int)size);
        size_t count = (size_t)MAX(result, 0);
        REQUIRE(result || owner->connection->guest_finished);
        REQUIRE(world->unruly || memcmp(bytes, pattern_at(owner->next), count) == 0);
        owner->next += (uint32_t)count;
    }
}

void fuzz_frames(struct input input)
{
    struct world world;
    for (begin(&world); input.size; turn(&world)) {
        uint8_t letter = input_byte(&input), number = input_byte(&input);
        size_t size = letter == 'r' || letter == 'w' ? input_number(&input, 2) : 0;
        struct owner *owner = &world.owners[number % CONNECTIONS];
        if (letter == 'f' && number && input.size) {
            struct input raw = input_bytes(&input, number);
            send(world.guest, raw.data, raw.size, 0);
            world.unruly = true;
        } else if (letter == 't') {
            send_segment(&world, number, &input);
        } else if (letter == 'o' && !owner->connection) {
            call_guest(&world, owner, number);
        } else if (letter == 'x') {
            send_packet(&world, NET_PROTOCOL_RESTART, sizeof(uint64_t));
        } else if (owner->connection) {
            move_owner(&world, owner, letter, size);
        }
    }
    end(&world);
}

void fuzz_dns(struct input input)
{
    struct world world;
    begin(&world);
    struct net_udp udp = {.destination = htons(NET_DNS_PORT)};
    struct input query = input_bytes(&input, sizeof frame.payload - sizeof udp);
    memcpy(frame.payload, &udp, sizeof udp);
    memcpy(frame.payload + sizeof udp, query.data, query.size);
    send_packet(&world, IPPROTO_UDP, sizeof udp + query.size);
    REQUIRE(receive_frames(&world.link));

    size_t size = receive_packet(&world);
    const uint8_t *reply = frame.payload + sizeof udp;
    REQUIRE((size > 0) == (query.size >= DNS_HEADER && !(query.data[2] & 0x80)));
    if (size) {
        size_t answers = reply[7], question = size - sizeof udp - DNS_HEADER - 16 * answers;
        REQUIRE(memcmp(reply, query.data, 2) == 0 && answers <= world.granted);
        REQUIRE(question <= query.size - DNS_HEADER);
        REQUIRE(memcmp(reply + DNS_HEADER, query.data + DNS_HEADER, question) == 0);
    }
    end(&world);
}

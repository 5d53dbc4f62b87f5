/* The gateway's link layer, driven by a guest that the test plays. */
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "guest/net/wire.h"
#include "net/gateway/link.h"
#include "net/gateway/session.h"
#include "tests/unit/release.h"
#include "tests/unit/unit.h"

#define SERVER     0x0a000001
#define GUEST_PORT 40000
#define FIRST      0xfffffff0U /* so that sequence numbers wrap */
#define WINDOW     65536U
#define ACK        NET_TCP_ACK
#define DNS_HEADER "\0\7\1\0\0\1\0\0\0\0\0\0"
#define TYPE_A     "\0\0\1\0\1" /* after the last label */

enum {
    NO_ERROR,
    FORMAT_ERROR,
    SERVER_FAILURE,
    NO_SUCH_NAME,
    NOT_IMPLEMENTED
};

struct __attribute__((packed)) frame {
    struct net_ethernet ethernet;
    struct net_ip ip;
    union __attribute__((packed)) {
        struct __attribute__((packed)) {
            struct net_tcp tcp;
            uint8_t data[NET_TCP_MSS];
        };
        struct __attribute__((packed)) {
            struct net_udp udp;
            uint8_t dns[1024];
        };
    };
};

#define AGAIN (-1)
#define RESET (-2)

static struct link *tested;
static int guest;
static struct frame out, in;
static struct link_connection *connection;
static BIO *transport;
static struct fiber owner; /* it never runs, and only shows that it was woken */
static char host[300], asked[256];
static unsigned connects, too_many;

static bool name_granted(struct link *link, const char *name)
{
    (void)link;
    snprintf(asked, sizeof asked, "%s", name);
    return strstr(name, "granted.test");
}

static void connecting(struct link_connection *new)
{
    too_many += !new;
    if (!new)
        return;
    snprintf(host, sizeof host, "%s:%u", new->host, new->port);
    connection = new;
    connection->main = &owner;
    connects++;
}

static void set_up(void)
{
    int fds[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds), 0);
    guest = fds[0];
    tested = malloc(sizeof *tested);
    *tested = (struct link){fds[1], name_granted, connecting, .transport = transport_make_method()};
}

static void tear_down(void)
{
    close_fd(&guest);
    BIO_free(transport);
    while (tested->connection_count)
        tcp_close(tested->connections[0], true);
    address_book_free(&tested->addresses);
    BIO_meth_free(tested->transport);
    free(tested);
}

static void accept_connection(void)
{
    BIO_free(transport);
    tcp_accept(connection);
    transport = BIO_new(tested->transport);
    BIO_set_data(transport, connection);
}

static ssize_t outcome(int result)
{
    return result >= 0 ? result : BIO_should_retry(transport) ? AGAIN : RESET;
}

static ssize_t take(void *bytes, size_t size)
{
    return outcome(BIO_read(transport, bytes, (int)size));
}

static ssize_t give(const void *bytes, size_t size)
{
    return outcome(BIO_write(transport, bytes, (int)size));
}

/* Returns whether the connection's owner was woken. */
static bool deliver(size_t size)
{
    owner.watch.deadline = 0;
    ck_assert_int_eq(write(guest, &out, size), (ssize_t)size);
    ck_assert(receive_frames(tested));
    return owner.watch.deadline;
}

static size_t make_ip(uint8_t protocol, uint32_t to, size_t size)
{
    out.ethernet.type = htons(ETH_P_IP);
    out.ip = (struct net_ip){.version_and_words = NET_IP_PLAIN,
                             .size = htons((uint16_t)(sizeof out.ip + size)),
                             .protocol = protocol,
                             .source = htonl(NET_GUEST_ADDRESS),
                             .destination = htonl(to)};
    return offsetof(struct frame, tcp) + size;
}

/* `offset` counts the guest's bytes. The guest offers a window of WINDOW from the start. */
static size_t make_segment(uint8_t flags, uint32_t offset, size_t size)
{
    out.tcp = (struct net_tcp){.source = htons(GUEST_PORT),
                               .destination = htons(443),
                               .sequence = htonl(FIRST + offset + !(flags & NET_TCP_SYN)),
                               .acknowledged = htonl(1),
                               .words = NET_TCP_PLAIN,
                               .flags = flags,
                               .window = htons(WINDOW >> NET_WINDOW_SHIFT)};
    for (size_t i = 0; i < size; i++)
        out.data[i] = (uint8_t)((offset + i) % 251);
    return make_ip(IPPROTO_TCP, SERVER, sizeof out.tcp + size);
}

static size_t make_query(const void *query, size_t size)
{
    out.udp = (struct net_udp){htons(GUEST_PORT), htons(NET_DNS_PORT), 0, 0};
    memcpy(out.dns, query, size);
    return make_ip(IPPROTO_UDP, NET_GATEWAY_ADDRESS, sizeof out.udp + size);
}

/* The size of the gateway's next frame, or -1. */
static ssize_t receive(void)
{
    return recv(guest, &in, sizeof in, MSG_DONTWAIT);
}

static int next_flags(void)
{
    return receive() < 0 ? -1 : in.tcp.flags;
}

static void establish(void)
{
    deliver(make_segment(NET_TCP_SYN, 0, 0));
    accept_connection();
    ck_assert_int_eq(next_flags(), NET_TCP_SYN | ACK);
}

/* The response's code. */
static int ask(const void *query, size_t size)
{
    deliver(make_query(query, size));
    ck_assert_int_gt(receive(), 0);
    return in.dns[3] & 0xf;
}

#define ASK(question) ask(DNS_HEADER question, sizeof(DNS_HEADER question) - 1)

static uint32_t answered_address(void)
{
    uint32_t address;
    memcpy(&address, (uint8_t *)&in.udp + ntohs(in.udp.size) - sizeof address, sizeof address);
    return ntohl(address);
}

START_TEST(granted_name_gets_an_address_that_leads_back_to_it)
{
    ck_assert_int_eq(ASK("\1a\7granted\4test" TYPE_A), NO_ERROR);
    for (int i = 0; i < 2; i++) {
        ck_assert_int_eq(ASK("\7GRANTED\4Test" TYPE_A), NO_ERROR);
        ck_assert_uint_eq(answered_address(), NET_NAMES_BASE + 1);
    }
    size_t size = make_segment(NET_TCP_SYN, 0, 0);
    out.ip.destination = htonl(NET_NAMES_BASE + 1);
    deliver(size);
    ck_assert_str_eq(host, "granted.test:443");
    out.ip.destination = htonl(NET_NAMES_BASE + 2);
    deliver(size);
    ck_assert_str_eq(host, "198.19.0.3:443");
}

START_TEST(other_questions_get_no_address)
{
    ck_assert_int_eq(ASK("\5other\4test" TYPE_A), NO_SUCH_NAME);
    ck_assert_int_eq(ASK("\7granted\4test\0\0\34\0\1"), NO_ERROR);
    ck_assert_int_eq(in.dns[7], 0);
    ck_assert_int_eq(ASK("\7granted\4test\0\0\1\0\3"), NO_ERROR);
    ck_assert_int_eq(in.dns[7], 0);
    asked[0] = '\0';
    ck_assert_int_eq(ASK("\14granted.test" TYPE_A), NO_SUCH_NAME);
    ck_assert_int_eq(ASK("\7granted\6test\0x" TYPE_A), NO_SUCH_NAME);
    ck_assert_int_eq(ASK("\7granted\5test\n" TYPE_A), NO_SUCH_NAME);
    ck_assert_int_eq(ASK("\300\14" TYPE_A), FORMAT_ERROR);
    ck_assert_int_eq(ASK("\7granted\4test\0\0\1"), FORMAT_ERROR);
    ck_assert_str_eq(asked, "");
}

START_TEST(only_plain_queries_are_served)
{
    char query[128] = DNS_HEADER "\7granted\4test" TYPE_A;
    size_t size = make_query(query, sizeof query);
    out.udp.destination = htons(123);
    deliver(size);
    query[2] = (char)0x80; /* a response */
    deliver(make_query(query, sizeof query));
    ck_assert_int_eq(receive(), -1);
    query[2] = 5 << 3; /* an update */
    ck_assert_int_eq(ask(query, sizeof query), NOT_IMPLEMENTED);
    query[2] = 0;
    query[5] = 2; /* two questions */
    ck_assert_int_eq(ask(query, sizeof query), FORMAT_ERROR);
    query[5] = 1;
    query[12] = 64; /* a label that is too long */
    ck_assert_int_eq(ask(query, sizeof query), FORMAT_ERROR);
}

START_TEST(names_end_at_253_characters)
{
    uint8_t query[400] = DNS_HEADER;
    for (size_t last = 61; last <= 62; last++) {
        memset(query + 12, 'x', 192 + last + 1);
        query[12] = query[12 + 64] = query[12 + 128] = 63;
        query[12 + 192] = (uint8_t)last;
        ck_assert_int_eq(ask(query, sizeof query), last == 61 ? NO_SUCH_NAME : FORMAT_ERROR);
    }
    ck_assert_uint_eq(strlen(asked), 253);
}

START_TEST(names_are_limited)
{
    char query[] = DNS_HEADER "\4....\7granted\4test" TYPE_A, label[8];
    for (unsigned i = 0; i <= NET_NAMES_MAX; i++) {
        snprintf(label, sizeof label, "%04u", i);
        memcpy(query + 13, label, 4);
        ck_assert_int_eq(ask(query, sizeof query), i < NET_NAMES_MAX ? NO_ERROR : SERVER_FAILURE);
    }
}

START_TEST(stream_arrives_whole_within_the_windows)
{
    static uint8_t got[50000];
    establish();
    uint32_t sent = 0, taken = 0, limit = WINDOW, widest = 0;
    while (taken < 3000000) {
        uint32_t wanted = 1 + (uint32_t)random() % NET_TCP_MSS, size = MIN(limit - sent, wanted);
        deliver(make_segment(ACK, sent, size));
        sent += size;
        ssize_t count = take(got, 1 + (size_t)random() % sizeof got);
        for (ssize_t i = 0; i < count; i++, taken++) {
            if (got[i] != taken % 251)
                ck_abort_msg("byte %u is wrong", taken);
        }
        while (receive() > 0) {
            ck_assert_int_eq(in.tcp.flags, ACK);
            uint32_t window = (uint32_t)ntohs(in.tcp.window) << NET_WINDOW_SHIFT;
            limit = ntohl(in.tcp.acknowledged) - FIRST - 1 + window;
            widest = MAX(widest, window);
        }
    }
    ck_assert_uint_gt(widest, WINDOW);
}

START_TEST(writes_stop_at_the_guests_window)
{
    static const uint8_t bytes[2 * WINDOW];
    establish();
    ck_assert_int_eq(give(bytes, sizeof bytes), NET_TCP_MSS);
    ck_assert_int_eq(give(bytes, sizeof bytes), WINDOW - NET_TCP_MSS);
    ck_assert_int_eq(give(bytes, 1), AGAIN);
    ck_assert_int_eq(receive(), NET_FRAME_MAX);
    size_t size = make_segment(ACK, 0, 0);
    out.tcp.acknowledged = htonl(1 + 100);
    ck_assert(deliver(size));
    ck_assert_int_eq(give(bytes, sizeof bytes), 100);
}

/* The gateway is a child, since it waits for room. Far fewer frames than this fill the link. */
START_TEST(full_link_loses_nothing)
{
    const unsigned count = 5000;
    establish();
    pid_t gateway = fork();
    if (gateway == 0) {
        for (unsigned i = 0; i < count; i++)
            give(&i, sizeof i);
        tcp_shutdown(connection);
        _exit(0);
    }
    while (fd_is_ready(tested->fd, POLLOUT))
        usleep(1000);
    for (unsigned i = 0; i < count; i++)
        ck_assert(read(guest, &in, sizeof in) > 0 && memcmp(in.data, &i, sizeof i) == 0);
    ck_assert(read(guest, &in, sizeof in) > 0 && in.tcp.flags == (NET_TCP_FIN | ACK));
    ck_assert_int_eq(waitpid(gateway, NULL, 0), gateway);
}

START_TEST(each_direction_ends_by_itself)
{
    char text[8];
    establish();
    deliver(make_segment(NET_TCP_FIN | ACK, 0, 3));
    ck_assert(connection->guest_finished && !connection->reset);
    ck_assert_int_eq(take(text, sizeof text), 3);
    ck_assert_int_eq(take(text, sizeof text), 0);
    ck_assert_int_eq(give("reply", 5), 5);
    tcp_close(connection, false);
    ck_assert(next_flags() == ACK && memcmp(in.data, "reply", 5) == 0);
    ck_assert_int_eq(next_flags(), NET_TCP_FIN | ACK);
    ck_assert_int_eq(next_flags(), -1);
}

START_TEST(bytes_after_a_close_draw_a_reset)
{
    establish();
    tcp_close(connection, false);
    deliver(make_segment(ACK, 0, 1));
    ck_assert_int_eq(next_flags(), NET_TCP_FIN | ACK);
    ck_assert_int_eq(next_flags(), NET_TCP_RST | ACK);
    deliver(make_segment(ACK, 1, 1));
    ck_assert_int_eq(next_flags(), NET_TCP_RST | ACK);
}

START_TEST(resets_pass_both_ways)
{
    deliver(make_segment(NET_TCP_SYN, 0, 0));
    tcp_close(connection, false);
    ck_assert_int_eq(next_flags(), NET_TCP_RST | ACK);
    establish();
    deliver(make_segment(NET_TCP_RST, 0, 0));
    ck_assert_int_eq(take(host, 1), RESET);
    ck_assert_int_eq(give("x", 1), RESET);
    tcp_close(connection, true);
    ck_assert_int_eq(next_flags(), -1);
}

START_TEST(restart_resets_everything_and_is_answered)
{
    establish();
    memcpy(&out.tcp, "a number", 8);
    deliver(make_ip(NET_PROTOCOL_RESTART, NET_GATEWAY_ADDRESS, 7));
    ck_assert(!connection->reset);
    ck_assert(deliver(make_ip(NET_PROTOCOL_RESTART, NET_GATEWAY_ADDRESS, 8)) && connection->reset);
    ck_assert(receive() > 0 && in.ip.protocol == NET_PROTOCOL_RESTART);
    ck_assert_mem_eq(&in.tcp, "a number", 8);
}

static const struct step {
    uint8_t flags;
    uint32_t offset, size;
} violations[][2] = {
    {{ACK, 0, 1}, {ACK, 2, 1}},                             /* a gap */
    {{ACK, 0, 2}, {ACK, 1, 1}},                             /* an overlap */
    {{ACK, 0, 1000}, {ACK, 1000, WINDOW - 999}},            /* past the window */
    {{NET_TCP_FIN | ACK, 0, 0}, {ACK, 1, 1}},               /* bytes after the end */
    {{NET_TCP_FIN | ACK, 0, 0}, {NET_TCP_FIN | ACK, 1, 0}}, /* a second end */
    {{ACK, 0, 0}, {NET_TCP_SYN | ACK, 1, 0}},               /* a second start */
};

START_TEST(broken_protocol_resets_the_connection)
{
    establish();
    for (const struct step *step = violations[_i]; step < violations[_i] + 2; step++) {
        ck_assert_int_eq(give("x", 1), 1);
        ck_assert_int_eq(next_flags(), ACK);
        deliver(make_segment(step->flags, step->offset, step->size));
    }
    ck_assert(connection->reset);
    ck_assert_int_eq(next_flags(), NET_TCP_RST | ACK);
}

START_TEST(segment_before_the_handshake_resets_the_connection)
{
    deliver(make_segment(NET_TCP_SYN, 0, 0));
    deliver(make_segment(NET_TCP_FIN | ACK, 0, 0));
    ck_assert(connection->reset);
}

START_TEST(connections_are_limited)
{
    size_t size = make_segment(NET_TCP_SYN, 0, 0);
    for (uint16_t port = 0; port <= LINK_CONNECTIONS_MAX; port++) {
        out.tcp.source = port;
        deliver(size);
        ck_assert_int_eq(next_flags(), port < LINK_CONNECTIONS_MAX ? -1 : NET_TCP_RST | ACK);
    }
    ck_assert_uint_eq(connects, LINK_CONNECTIONS_MAX);
    ck_assert_uint_eq(too_many, 1);
}

START_TEST(large_windows_are_limited)
{
    static uint8_t got[WINDOW];
    unsigned large = 0;
    for (uint16_t port = 0; port < 20; port++) {
        for (uint32_t step = 0; step < 3; step++) {
            size_t size = step ? make_segment(ACK, (step - 1) * WINDOW / 2, WINDOW / 2)
                               : make_segment(NET_TCP_SYN, 0, 0);
            out.tcp.source = port;
            deliver(size);
            if (!step)
                accept_connection();
            take(got, sizeof got);
            ck_assert_int_gt(receive(), 0);
        }
        large += ntohs(in.tcp.window) > WINDOW >> NET_WINDOW_SHIFT;
    }
    ck_assert_uint_eq(large, 16);
}

START_TEST(malformed_frames_are_dropped)
{
    static const struct {
        size_t offset;
        uint8_t value;
    } damage[] = {
        {offsetof(struct frame, ethernet.type), 0x86},
        {offsetof(struct frame, ip.version_and_words), 0x65},
        {offsetof(struct frame, ip.version_and_words), 0x44},
        {offsetof(struct frame, ip.version_and_words), 0x4f},
        {offsetof(struct frame, ip.size), 0xff},
        {offsetof(struct frame, ip.size) + 1, 19},
        {offsetof(struct frame, ip.fragment), 0x20},
        {offsetof(struct frame, ip.source), 127},
        {offsetof(struct frame, tcp.words), 0x40},
        {offsetof(struct frame, tcp.words), 0x60},
    };
    for (size_t i = 0; i < ARRAY_COUNT(damage); i++) {
        size_t size = make_segment(NET_TCP_SYN, 0, 0);
        ((uint8_t *)&out)[damage[i].offset] = damage[i].value;
        deliver(size);
    }
    for (size_t size = make_segment(NET_TCP_SYN, 0, 0); --size;)
        deliver(size);
    ck_assert_uint_eq(connects, 0);
    ck_assert_int_eq(receive(), -1);
}

START_TEST(damaged_frames_leave_the_link_working)
{
    static const char query[] = DNS_HEADER "\7granted\4test" TYPE_A;
    establish();
    for (unsigned i = 0; i < 20000; i++) {
        size_t size = i % 2 ? make_query(query, sizeof query)
                            : make_segment((uint8_t)random() & 0x17, 0, (size_t)random() % 2 * 20);
        for (long count = random() % 4; count >= 0; count--)
            ((uint8_t *)&out)[(size_t)random() % size] = (uint8_t)random();
        deliver(size);
        if (!connection->ring)
            accept_connection();
        for (ssize_t got; (got = receive()) > 0;)
            ck_assert_uint_eq((size_t)got, sizeof in.ethernet + ntohs(in.ip.size));
    }
    ck_assert_int_eq(ask(query, sizeof query), NO_ERROR);
}

START_TEST(last_bytes_outlive_the_monitor)
{
    establish();
    ck_assert_int_eq(give("unread", 6), 6);
    ck_assert_int_gt(write(guest, &out, make_segment(ACK, 0, 3)), 0);
    close_fd(&guest);
    ck_assert(receive_frames(tested));
    ck_assert(!receive_frames(tested));
    ck_assert_int_eq(take(host, sizeof host), 3);
    ck_assert_int_eq(take(host, sizeof host), RESET);
}

/* As a receiver does it (RFC 1071): with the checksum among them, the words add up to all ones. */
static uint32_t add_words(uint32_t sum, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    for (size_t i = 0; i < size; i += 2) {
        sum += bytes[i] * 256U + (i + 1 < size ? bytes[i + 1] : 0);
        sum = (sum & 0xffff) + (sum >> 16);
    }
    return sum;
}

/* virtio 1.2, 5.1.6.4.1: an ordinary network stack gets frames whose checksums it can verify. */
START_TEST(only_a_guest_that_sends_checksums_gets_them)
{
    establish();
    ck_assert(in.ip.checksum == 0 && in.tcp.checksum == 0);

    size_t size = make_segment(ACK, 0, 0);
    out.ip.checksum = htons((uint16_t)~add_words(0, &out.ip, sizeof out.ip));
    deliver(size);

    static uint8_t bytes[60001];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(255 - i % 7);
    static const size_t sizes[] = {1, 2, 333, sizeof bytes};
    ck_assert_int_eq(give(bytes, sizes[_i]), (ssize_t)sizes[_i]);
    ck_assert_int_eq(receive(), (ssize_t)(offsetof(struct frame, data) + sizes[_i]));
    ck_assert_uint_eq(add_words(0, &in.ip, sizeof in.ip), 0xffff);

    size_t segment_size = sizeof in.tcp + sizes[_i];
    const uint32_t pseudo_header[] = {in.ip.source, in.ip.destination,
                                      htonl(IPPROTO_TCP << 16 | (uint32_t)segment_size)};
    uint32_t sum = add_words(0, pseudo_header, sizeof pseudo_header);
    ck_assert_uint_eq(add_words(sum, &in.tcp, segment_size), 0xffff);
}

void unit_add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, granted_name_gets_an_address_that_leads_back_to_it);
    tcase_add_test(tests, other_questions_get_no_address);
    tcase_add_test(tests, only_plain_queries_are_served);
    tcase_add_test(tests, names_end_at_253_characters);
    tcase_add_test(tests, names_are_limited);
    tcase_add_test(tests, stream_arrives_whole_within_the_windows);
    tcase_add_test(tests, writes_stop_at_the_guests_window);
    tcase_add_test(tests, full_link_loses_nothing);
    tcase_add_test(tests, each_direction_ends_by_itself);
    tcase_add_test(tests, bytes_after_a_close_draw_a_reset);
    tcase_add_test(tests, resets_pass_both_ways);
    tcase_add_test(tests, restart_resets_everything_and_is_answered);
    tcase_add_loop_test(tests, broken_protocol_resets_the_connection, 0, ARRAY_COUNT(violations));
    tcase_add_test(tests, segment_before_the_handshake_resets_the_connection);
    tcase_add_test(tests, connections_are_limited);
    tcase_add_test(tests, large_windows_are_limited);
    tcase_add_test(tests, malformed_frames_are_dropped);
    tcase_add_test(tests, damaged_frames_leave_the_link_working);
    tcase_add_test(tests, last_bytes_outlive_the_monitor);
    tcase_add_loop_test(tests, only_a_guest_that_sends_checksums_gets_them, 0, 4);
}

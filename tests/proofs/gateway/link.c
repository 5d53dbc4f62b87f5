/*
 * Ethernet and IP, for a frame of any content and size.
 *
 * Bound: LINK_CONNECTIONS_MAX = 2
 * Bound: NET_BOOK_LINES_MAX = 2
 */
#include "tests/proofs/models/copies.h"
#include "tests/proofs/models/libc.h"

#include "net/gateway/link.c"

static void take_payload(struct piece payload)
{
    CLAIM(is_readable(payload.data, payload.size), "the payload lies within the frame");
}

void tcp_receive(struct link *link, uint32_t destination, struct piece bytes)
{
    take_payload(bytes);
}

void dns_receive(struct link *link, uint32_t destination, struct piece datagram)
{
    take_payload(datagram);
}

void tcp_reset_all(struct link *link)
{
}

void contract_link_send(struct link *link, uint8_t protocol, uint32_t source, struct piece header,
                        struct piece payload)
{
    REQUIRE(is_readable(header.data, header.size) && is_readable(payload.data, payload.size));
}

/*
 * Only the frame is read, and what goes on to TCP or DNS lies within it.
 *
 * Contract: link_send
 * Without: `if (frame->size < packet_size - header_size)`
 * Without: `if (header_size < sizeof *ip || packet_size < header_size)`
 */
void prove_frame(void)
{
    struct link link;
    size_t size = any_up_to(NET_FRAME_MAX);

    receive_frame(&link, (struct piece){any_bytes(size), size});

    PROBE("it returns");
}

static bool is_sent;

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    for (size_t i = 0; i < message->msg_iovlen; i++)
        REQUIRE(is_readable(message->msg_iov[i].iov_base, message->msg_iov[i].iov_len));
    is_sent = true;
    return any_status();
}

void service_fail(const char *what)
{
    ASSUME(false);
}

/*
 * Sending, and summing a header and a payload of up to four bytes each, reads only those.
 *
 * Unwind: 5 sum_of.0:21
 * Mutant: `sum_of: i < bytes.size` -> `i <= bytes.size`
 */
void prove_send(void)
{
    struct link link;
    size_t header_size = any_up_to(4), payload_size = any_up_to(4);
    struct piece header = {any_bytes(header_size), header_size};
    struct piece payload = {any_bytes(payload_size), payload_size};

    link_checksum(&link, ANY(uint32_t), header, payload);
    link_send(&link, ANY(uint8_t), ANY(uint32_t), header, payload);

    CLAIM(is_sent, "it is sent");
}

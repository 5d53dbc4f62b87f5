#include "net/gateway/dns.h"

#include <arpa/nameser.h> /* after base/macros.h, whose MIN and MAX it would clash with */
#include <ctype.h>
#include <netinet/in.h>
#include <netinet/udp.h>

#define ANSWER_TTL 3600

/* A query or a reply, up to its question. */
struct headers {
    struct udphdr udp;
    HEADER dns;
};

/* RFC 1035 §4.1.2, after the name. */
struct question_kind {
    uint16_t type, class;
};

/* RFC 1035 §4.1.3, for an A record. */
struct __attribute__((packed)) record {
    uint16_t name, type, class;
    uint32_t ttl;
    uint16_t size;
    uint32_t address;
};

/* Puts a label in lower case. Returns whether a host's name could have it. */
static bool fold_label(char *label, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        int c = tolower((unsigned char)label[i]);
        if (!islower(c) && !isdigit(c) && c != '-' && c != '_')
            return false;
        label[i] = (char)c;
    }
    return true;
}

/*
 * Reads a name, in lower case. A question has nothing before it to point to, so a pointer is
 * malformed. A name with a character that no host has, such as a dot within a label, reads as "".
 */
static bool read_name(struct piece *query, char name[HOST_MAX + 1])
{
    size_t size = 0;
    bool is_plain = true;

    for (;;) {
        uint8_t length;
        if (!piece_read(query, &length, 1))
            return false;
        if (length == 0)
            break;

        if (length > NS_MAXLABEL || size + length > HOST_MAX)
            return false;
        if (!piece_read(query, name + size, length))
            return false;
        if (!fold_label(name + size, length))
            is_plain = false;
        size += length;
        name[size++] = '.';
    }

    if (is_plain && size > 0)
        name[size - 1] = '\0';
    else
        name[0] = '\0';
    return true;
}

static void append_address(struct buffer *out, uint32_t address)
{
    struct record record = {
        .name = htons(NS_CMPRSFLGS << 8 | sizeof(HEADER)), /* points to the question's */
        .type = htons(ns_t_a),
        .class = htons(ns_c_in),
        .ttl = htonl(ANSWER_TTL),
        .size = htons(sizeof record.address),
        .address = htonl(address),
    };

    buffer_append(out, &record, sizeof record);
}

/* Appends the question and any answer, counts them in the reply's header, and returns the RCODE. */
static ns_rcode answer(struct link *link, struct piece query, HEADER *reply, struct buffer *out)
{
    struct piece question = query;
    char name[HOST_MAX + 1];
    struct question_kind kind;

    if (!read_name(&query, name))
        return ns_r_formerr;
    if (!piece_read(&query, &kind, sizeof kind))
        return ns_r_formerr;
    buffer_append(out, question.data, question.size - query.size);
    reply->qdcount = htons(1);

    if (!*name || !link->name_granted(link, name))
        return ns_r_nxdomain;

    /* The name exists, but has no record of any other kind. */
    if (kind.type != htons(ns_t_a) || kind.class != htons(ns_c_in))
        return ns_r_noerror;

    uint32_t address = address_book_assign(&link->addresses, name);
    if (!address)
        return ns_r_servfail;
    append_address(out, address);
    reply->ancount = htons(1);
    return ns_r_noerror;
}

void dns_receive(struct link *link, uint32_t destination, struct piece datagram)
{
    struct headers query;
    if (!piece_read(&datagram, &query, sizeof query))
        return;
    if (query.udp.dest != htons(NET_DNS_PORT) || query.dns.qr)
        return;

    struct headers reply = {
        .udp.source = query.udp.dest,
        .udp.dest = query.udp.source,
        .dns.id = query.dns.id,
        .dns.opcode = query.dns.opcode,
        .dns.rd = query.dns.rd,
        .dns.qr = 1, /* a reply */
        .dns.aa = 1, /* with authority */
        .dns.ra = 1, /* from a server that recurses, or resolvers would pass over it */
    };
    CLEANUP(buffer_free) struct buffer sections = {0};

    ns_rcode code;
    if (query.dns.opcode != ns_o_query)
        code = ns_r_notimpl;
    else if (query.dns.qdcount != htons(1))
        code = ns_r_formerr;
    else
        code = answer(link, datagram, &reply.dns, &sections);

    reply.dns.rcode = code & 0xf;
    reply.udp.len = htons((uint16_t)(sizeof reply + sections.size));
    link_send(link, IPPROTO_UDP, destination, (struct piece){(char *)&reply, sizeof reply},
              (struct piece){sections.data, sections.size});
}

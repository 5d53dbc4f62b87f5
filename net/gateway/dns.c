/* The name server (RFC 1035). It knows only granted names, and never asks another. */
#include "net/gateway/link.h"

#include <arpa/nameser.h> /* after base/macros.h, whose MIN and MAX it would clash with */
#include <ctype.h>
#include <netinet/in.h>
#include <netinet/udp.h>

#include "base/alloc.h"

#define ANSWER_TTL 3600

struct __attribute__((packed)) record {
    uint16_t name, type, class;
    uint32_t ttl;
    uint16_t size;
    uint32_t address;
};

uint32_t dns_address_for(struct link *link, const char *name)
{
    size_t index = 0;
    while (index < link->name_count && strcmp(link->names[index], name) != 0)
        index++;
    if (index == NET_NAMES_MAX)
        return 0;
    if (index == link->name_count)
        link->names[link->name_count++] = xstrdup(name);
    return NET_NAMES_BASE + (uint32_t)index;
}

/*
 * Reads a name, in lower case. A question has nothing before it to point to, so a pointer is
 * malformed. A name with a character that no host has, such as a dot within a label, reads as "".
 */
static bool read_name(struct piece *query, char name[HOST_MAX + 1])
{
    size_t size = 0;
    bool plain = true;
    for (uint8_t length; piece_read(query, &length, 1); name[size++] = '.') {
        if (length == 0) {
            name[plain && size ? size - 1 : 0] = '\0';
            return true;
        }
        if (length > NS_MAXLABEL || size + length > HOST_MAX ||
            !piece_read(query, name + size, length))
            break;
        for (; length; length--, size++) {
            int c = tolower((unsigned char)name[size]);
            plain &= islower(c) || isdigit(c) || c == '-' || c == '_';
            name[size] = (char)c;
        }
    }
    return false;
}

/* Appends the question and any answer, counts them in the header, and returns the RCODE. */
static ns_rcode answer(struct link *link, struct piece query, HEADER *header, struct buffer *out)
{
    struct piece question = query;
    char name[HOST_MAX + 1];
    uint16_t kind[2];
    if (!read_name(&query, name) || !piece_read(&query, kind, sizeof kind))
        return ns_r_formerr;
    buffer_append(out, question.data, question.size - query.size);
    header->qdcount = htons(1);

    if (!*name || !link->name_granted(link, name))
        return ns_r_nxdomain;
    if (kind[0] != htons(ns_t_a) || kind[1] != htons(ns_c_in))
        return ns_r_noerror;
    struct record record = {
        .name = htons(NS_CMPRSFLGS << 8 | sizeof *header), /* points to that of the question */
        .type = kind[0],
        .class = kind[1],
        .ttl = htonl(ANSWER_TTL),
        .size = htons(sizeof record.address),
        .address = htonl(dns_address_for(link, name)),
    };
    if (!record.address)
        return ns_r_servfail;
    buffer_append(out, &record, sizeof record);
    header->ancount = htons(1);
    return ns_r_noerror;
}

void dns_receive(struct link *link, uint32_t destination, struct piece datagram)
{
    struct {
        struct udphdr udp;
        HEADER dns;
    } in, out;
    if (!piece_read(&datagram, &in, sizeof in) || in.udp.dest != htons(NET_DNS_PORT) || in.dns.qr)
        return;
    CLEANUP(buffer_free) struct buffer rest = {0};
    out.dns =
        (HEADER){in.dns.id, .qr = 1, .opcode = in.dns.opcode, .aa = 1, .rd = in.dns.rd, .ra = 1};
    ns_rcode code = in.dns.opcode != ns_o_query  ? ns_r_notimpl
                    : in.dns.qdcount != htons(1) ? ns_r_formerr
                                                 : answer(link, datagram, &out.dns, &rest);
    out.dns.rcode = code & 0xf;
    uint16_t size = htons((uint16_t)(sizeof out + rest.size));
    out.udp = (struct udphdr){.source = in.udp.dest, .dest = in.udp.source, .len = size};
    link_send(link, IPPROTO_UDP, destination, (struct piece){(char *)&out, sizeof out},
              (struct piece){rest.data, rest.size});
}

/* The name server (RFC 1035). It knows only granted names, and never asks another. */
#include <arpa/inet.h>
#include <ctype.h>

#include "base/alloc.h"
#include "net/gateway/link/internal.h"

#define NAME_SIZE    254 /* with its NUL */
#define ANSWER_TTL   3600
#define IS_RESPONSE  0x8000
#define OPCODE_BITS  0x7800
#define RECURSION    0x0100 /* "desired", which a response repeats */
#define OUR_FLAGS    (IS_RESPONSE | 0x0400 /* authoritative */ | 0x0080 /* recursion available */)
#define LABEL_MAX    63
#define QUESTION_MAX (255 + 4)
#define POINTER      0xc000
#define TYPE_A       1
#define CLASS_IN     1

enum code {
    NO_ERROR,
    FORMAT_ERROR,
    SERVER_FAILURE,
    NO_SUCH_NAME,
    NOT_IMPLEMENTED,
};

struct __attribute__((packed)) header {
    uint16_t id, flags, questions, answers, authorities, additional;
};

struct __attribute__((packed)) record {
    uint16_t name, type, class;
    uint32_t ttl;
    uint16_t size;
    uint32_t address;
};

struct __attribute__((packed)) response {
    struct net_udp udp;
    struct header header;
    uint8_t rest[QUESTION_MAX + sizeof(struct record)];
};

const char *dns_name(const struct link *link, uint32_t address)
{
    return address - NET_NAMES_BASE < link->name_count ? link->names[address - NET_NAMES_BASE]
                                                       : NULL;
}

uint32_t link_address_for(struct link *link, const char *name)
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
static bool read_name(struct packet *query, char name[NAME_SIZE])
{
    size_t size = 0;
    bool plain = true;
    for (uint8_t length; packet_read(query, &length, 1);) {
        if (length == 0) {
            name[plain && size ? size - 1 : 0] = '\0';
            return true;
        }
        if (length > LABEL_MAX || size + length >= NAME_SIZE ||
            !packet_read(query, name + size, length))
            break;
        for (; length; length--, size++) {
            int c = tolower((unsigned char)name[size]);
            plain &= islower(c) || isdigit(c) || c == '-' || c == '_';
            name[size] = (char)c;
        }
        name[size++] = '.';
    }
    return false;
}

/* Writes the question and any answer after the header, and returns the response's code. */
static enum code answer(struct link *link, struct packet query, struct response *response,
                        size_t *size)
{
    struct packet question = query;
    char name[NAME_SIZE];
    uint16_t kind[2];
    if (!read_name(&query, name) || !packet_read(&query, kind, sizeof kind))
        return FORMAT_ERROR;
    *size = question.size - query.size;
    packet_read(&question, response->rest, *size);
    response->header.questions = htons(1);

    if (!*name || !link->callbacks.name_granted(link->callbacks.context, name))
        return NO_SUCH_NAME;
    if (kind[0] != htons(TYPE_A) || kind[1] != htons(CLASS_IN))
        return NO_ERROR;
    uint32_t address = link_address_for(link, name);
    if (!address)
        return SERVER_FAILURE;
    struct record record = {
        .name = htons(POINTER | sizeof(struct header)), /* that of the question */
        .type = kind[0],
        .class = kind[1],
        .ttl = htonl(ANSWER_TTL),
        .size = htons(sizeof address),
        .address = htonl(address),
    };
    memcpy(response->rest + *size, &record, sizeof record);
    *size += sizeof record;
    response->header.answers = htons(1);
    return NO_ERROR;
}

void dns_receive(struct link *link, uint32_t destination, struct packet datagram)
{
    struct net_udp udp;
    struct header header;
    if (!packet_read(&datagram, &udp, sizeof udp) || udp.destination != htons(NET_DNS_PORT) ||
        !packet_read(&datagram, &header, sizeof header) || ntohs(header.flags) & IS_RESPONSE)
        return;

    struct response response = {.udp = {udp.destination, udp.source, 0, 0}, .header.id = header.id};
    size_t size = 0;
    enum code code = NOT_IMPLEMENTED;
    if (!(ntohs(header.flags) & OPCODE_BITS))
        code =
            header.questions == htons(1) ? answer(link, datagram, &response, &size) : FORMAT_ERROR;
    size += offsetof(struct response, rest);
    response.udp.size = htons((uint16_t)size);
    response.header.flags = htons(
        (uint16_t)(OUR_FLAGS | (ntohs(header.flags) & (OPCODE_BITS | RECURSION)) | (int)code));
    link_reply(link, IPPROTO_UDP, destination, &response, size);
}

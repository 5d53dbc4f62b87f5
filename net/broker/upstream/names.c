/* A reply may come from anybody on the path. Each address in it is judged before it is dialled. */
#include "net/broker/upstream/names.h"

#include <arpa/nameser.h>
#include <resolv.h>
#include <string.h>

#include "base/alloc.h"
#include "net/piece.h"

/* RFC 6891: says how large a reply may be, so that there is no need of TCP. */
static const uint8_t size_record[] = {0, 0, ns_t_opt, DNS_PACKET_MAX >> 8, 0, 0, 0, 0, 0, 0, 0};

/* What follows a record's name (RFC 1035 §4.1.3). */
struct record_header {
    uint16_t type, class;
    uint32_t lifetime;
    uint16_t size;
} __attribute__((packed));

void addresses_add(struct addresses *addresses, const struct in6_addr *address)
{
    if (addresses->count < ADDRESSES_MAX)
        addresses->items[addresses->count++] = *address;
}

static const char *next_line(const char *at)
{
    at = strchrnul(at, '\n');
    return *at ? at + 1 : at;
}

/* Takes the line's next word, or "" for one that is too long. False at a comment or the end. */
static bool next_word(const char **at, char word[HOST_MAX + 1])
{
    *at += strspn(*at, " \t\r");
    size_t size = strcspn(*at, " \t\r\n#;");
    size_t kept = size <= HOST_MAX ? size : 0;

    memcpy(word, *at, kept);
    word[kept] = '\0';
    *at += size;
    return size > 0;
}

void names_search_hosts(const char *file, const char *name, struct addresses *found)
{
    char word[HOST_MAX + 1];
    for (const char *at = file; *at; at = next_line(at)) {
        struct in6_addr address;
        next_word(&at, word);
        if (!address_parse(word, &address))
            continue;

        while (next_word(&at, word))
            if (strcasecmp(word, name) == 0)
                addresses_add(found, &address);
    }
}

bool names_setting(const char *file, const char *keyword, size_t index, char word[HOST_MAX + 1])
{
    size_t seen = 0;
    for (const char *at = file; *at; at = next_line(at)) {
        next_word(&at, word);
        if (strcmp(word, keyword) != 0)
            continue;

        for (; next_word(&at, word); seen++)
            if (seen == index)
                return true;
    }
    return false;
}

void names_make_query(struct buffer *query, const char *name, uint16_t type)
{
    /* Recursion desired, one question, and one additional record. The id comes first. */
    HEADER header = {.rd = 1, .qdcount = htons(1), .arcount = htons(1)};
    random_fill(&header, sizeof(uint16_t));
    buffer_append(query, &header, sizeof header);

    int size =
        dn_comp(name, (uint8_t *)buffer_reserve(query, NS_MAXCDNAME), NS_MAXCDNAME, NULL, NULL);
    buffer_commit(query, (size_t)MAX(size, 0));

    uint16_t question[] = {htons(type), htons(ns_c_in)};
    buffer_append(query, question, sizeof question);
    buffer_append(query, size_record, sizeof size_record);
}

/* The record's owner does not matter, so a chain of aliases needs no following. */
static bool read_record(struct piece *reply, struct addresses *found)
{
    struct record_header header;
    const uint8_t *name = (const uint8_t *)reply->data;
    int name_size = dn_skipname(name, name + reply->size);
    if (name_size < 0)
        return false;
    piece_take(reply, (size_t)name_size);
    if (!piece_read(reply, &header, sizeof header))
        return false;

    struct piece data = piece_take(reply, ntohs(header.size));
    if (data.size != ntohs(header.size))
        return false;

    uint16_t type = ntohs(header.type);
    if ((type == ns_t_a && data.size == 4) || (type == ns_t_aaaa && data.size == 16)) {
        struct in6_addr address = {.s6_addr = {[10] = 0xff, 0xff}};
        memcpy(address.s6_addr + sizeof address - data.size, data.data, data.size);
        addresses_add(found, &address);
    }
    return true;
}

int names_read_reply(const struct buffer *query, const uint8_t *reply, size_t size,
                     struct addresses *found)
{
    struct piece rest = {(const char *)reply, size};
    HEADER header;
    if (!piece_read(&rest, &header, sizeof header))
        return -1;
    if (!header.qr || memcmp(reply, query->data, sizeof(uint16_t)) != 0)
        return -1;

    size_t question_size = query->size - sizeof header - sizeof size_record;
    struct piece question = piece_take(&rest, question_size);
    if (question.size != question_size ||
        memcmp(question.data, query->data + sizeof header, question_size) != 0)
        return -1;

    for (unsigned left = ntohs(header.ancount); left > 0; left--)
        if (!read_record(&rest, found))
            break;
    return header.rcode;
}

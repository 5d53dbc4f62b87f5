#include "net/broker/names.h"

#include <arpa/nameser.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

/* RFC 6891: says how large a reply may be, so that there is no need of TCP. */
static const uint8_t size_record[] = {0, 0, ns_t_opt, DNS_PACKET_MAX >> 8, 0, 0, 0, 0, 0, 0, 0};

void addresses_add(struct addresses *addresses, const struct in6_addr *address)
{
    if (addresses->count < ADDRESSES_MAX)
        addresses->items[addresses->count++] = *address;
}

/* Takes the line's next word. False at a comment or the end of the line. */
static bool next_word(const char **at, char word[HOST_MAX + 1])
{
    *at += strspn(*at, " \t\r");
    size_t size = strcspn(*at, " \t\r\n#;");
    snprintf(word, HOST_MAX + 1, "%.*s", size <= HOST_MAX ? (int)size : 0, *at);
    *at += size;
    return size;
}

void names_search_hosts(const char *file, const char *name, struct addresses *found)
{
    char word[HOST_MAX + 1];
    struct in6_addr address;
    for (const char *at = file; *(at += *at == '\n'); at = strchrnul(at, '\n'))
        if (next_word(&at, word) && address_parse(word, &address))
            while (next_word(&at, word))
                if (strcasecmp(word, name) == 0)
                    addresses_add(found, &address);
}

bool names_setting(const char *file, const char *keyword, size_t index, char word[HOST_MAX + 1])
{
    for (const char *at = file; *(at += *at == '\n'); at = strchrnul(at, '\n'))
        if (next_word(&at, word) && strcmp(word, keyword) == 0)
            while (next_word(&at, word))
                if (index-- == 0)
                    return true;
    return false;
}

void names_make_query(struct buffer *query, const char *name, uint16_t type)
{
    /* Recursion desired, one question, and one additional record. */
    HEADER header = {.rd = 1, .qdcount = htons(1), .arcount = htons(1)};
    random_fill(&header, sizeof(uint16_t));
    buffer_append(query, &header, sizeof header);
    while (*name) {
        int size = (int)strcspn(name, ".");
        buffer_printf(query, "%c%.*s", size, size, name);
        name += size + (name[size] == '.');
    }
    buffer_append(query, (uint8_t[]){0, (uint8_t)(type >> 8), (uint8_t)type, 0, ns_c_in}, 5);
    buffer_append(query, size_record, sizeof size_record);
}

static unsigned read_16(const uint8_t *bytes)
{
    return (unsigned)bytes[0] << 8 | bytes[1];
}

/* The owners of the records do not matter: each address is judged before it is dialled. */
int names_read_reply(const struct buffer *query, const uint8_t *reply, size_t size,
                     struct addresses *found)
{
    size_t at = query->size - sizeof size_record;
    if (size < at || memcmp(reply, query->data, 2) != 0 || !(reply[2] & 0x80) ||
        memcmp(reply + NS_HFIXEDSZ, query->data + NS_HFIXEDSZ, at - NS_HFIXEDSZ) != 0)
        return -1;
    for (unsigned records = read_16(reply + 6); records; records--) {
        while (at < size && reply[at] && reply[at] < NS_CMPRSFLGS)
            at += 1U + reply[at];
        at += (at < size && reply[at] ? 2 : 1) + (size_t)NS_RRFIXEDSZ;
        if (at > size || read_16(reply + at - 2) > size - at)
            break;
        unsigned type = read_16(reply + at - NS_RRFIXEDSZ), length = read_16(reply + at - 2);
        if ((type == ns_t_a && length == 4) || (type == ns_t_aaaa && length == 16)) {
            struct in6_addr address = {.s6_addr = {[10] = 0xff, 0xff}};
            memcpy(address.s6_addr + sizeof address - length, reply + at, length);
            addresses_add(found, &address);
        }
        at += length;
    }
    return reply[3] & 0x0f;
}

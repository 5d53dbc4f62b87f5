/*
 * DNS, for a datagram of any content and size. The longest name has six characters here.
 *
 * Bound: HOST_MAX = 6
 * Bound: LINK_CONNECTIONS_MAX = 2
 * Bound: NET_BOOK_LINES_MAX = 2
 * Unwind: 8 read_name.0:5
 */
#define __NO_CTYPE 1
#include "tests/proofs/models/buffer.h"
#include "tests/proofs/models/copies.h"

#include "net/gateway/dns.c"

static bool is_granted;

static bool name_granted(struct link *link, const char *name)
{
    for (const char *at = name; *at; at++)
        CLAIM(islower(*at) || isdigit(*at) || *at == '-' || *at == '_' || *at == '.',
              "a name ends within its array, and has only a host's characters");
    is_granted = any_bool();
    return is_granted;
}

uint32_t address_book_assign(struct address_book *book, const char *name)
{
    CLAIM(is_granted, "only a name that is granted gets an address");
    return ANY(uint32_t);
}

void link_send(struct link *link, uint8_t protocol, uint32_t source, struct piece header,
               struct piece payload)
{
    REQUIRE(is_readable(header.data, header.size) && is_readable(payload.data, payload.size));
    CLAIM(payload.size <= HOST_MAX + 2 + sizeof(struct question_kind) + sizeof(struct record),
          "a reply holds at most one question and one answer");
}

/*
 * Reading a query ends, and stays within the datagram and the name's array.
 *
 * Mutant: `|| size + length > HOST_MAX` -> ``
 * Without: `if (!*name || !link->name_granted(link, name))`
 * Mutant: `is_plain = false;` -> `;`
 * Slow: it takes over two seconds
 */
void prove_query(void)
{
    struct link link;
    link.name_granted = name_granted;
    size_t size = any_up_to(NET_MTU);

    dns_receive(&link, ANY(uint32_t), (struct piece){any_bytes(size), size});

    PROBE("it returns");
}

#include "policy/address.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define ADDRESS_BITS 128
#define MAPPED_BITS  96 /* those that come before an IPv4 address */

/* clang-format off */
#define IPV4(a, b, c, size) {.base.s6_addr = {[10] = 0xff, 0xff, a, b, c}, .bits = MAPPED_BITS + (size)}
#define IPV6(a, b, size)    {.base.s6_addr = {(a) >> 8, (a) & 0xff, (b) >> 8, (b) & 0xff}, .bits = (size)}
/* clang-format on */

static const struct address_range all_ipv4 = IPV4(0, 0, 0, 0);
/* Loopback, link-local, unique local, multicast and NAT64 addresses all lie outside this. */
static const struct address_range global_ipv6 = IPV6(0x2000, 0, 3);

/* From IANA's special-purpose address registries. */
static const struct address_range special[] = {
    IPV4(0, 0, 0, 8),       /* this host */
    IPV4(10, 0, 0, 8),      /* private */
    IPV4(100, 64, 0, 10),   /* carrier-grade NAT */
    IPV4(127, 0, 0, 8),     /* loopback */
    IPV4(169, 254, 0, 16),  /* link-local */
    IPV4(172, 16, 0, 12),   /* private */
    IPV4(192, 0, 0, 24),    /* protocol assignments */
    IPV4(192, 0, 2, 24),    /* documentation */
    IPV4(192, 88, 99, 24),  /* 6to4 relays */
    IPV4(192, 168, 0, 16),  /* private */
    IPV4(198, 18, 0, 15),   /* benchmarking */
    IPV4(198, 51, 100, 24), /* documentation */
    IPV4(203, 0, 113, 24),  /* documentation */
    IPV4(224, 0, 0, 3),     /* multicast, reserved and broadcast */
    /* In no registry: how an Azure machine reaches its host's agent, and its own settings. */
    {.base.s6_addr = {[10] = 0xff, 0xff, 168, 63, 129, 16}, .bits = 128},
    IPV6(0x2001, 0, 23),      /* protocol assignments, with Teredo, which wraps IPv4 */
    IPV6(0x2001, 0x0db8, 32), /* documentation */
    IPV6(0x2002, 0, 16),      /* 6to4, which wraps IPv4 */
    IPV6(0x3fff, 0, 20),      /* documentation */
};

bool address_parse(const char *text, struct in6_addr *address)
{
    *address = all_ipv4.base;
    if (inet_pton(AF_INET, text, &address->s6_addr[MAPPED_BITS / 8]) == 1)
        return true;
    return inet_pton(AF_INET6, text, address) == 1;
}

struct address_text address_format(const struct in6_addr *address)
{
    struct address_text out;
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, &address->s6_addr[MAPPED_BITS / 8], out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, address, out.text, sizeof out.text);
    return out;
}

char *address_format_socket(const struct sockaddr_storage *address)
{
    const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)address;
    char host[INET6_ADDRSTRLEN];

    if (address->ss_family == AF_INET) {
        inet_ntop(AF_INET, &ipv4->sin_addr, host, sizeof host);
        return xasprintf("%s:%u", host, ntohs(ipv4->sin_port));
    }
    inet_ntop(AF_INET6, &ipv6->sin6_addr, host, sizeof host);
    return xasprintf("[%s]:%u", host, ntohs(ipv6->sin6_port));
}

static bool bit(const struct in6_addr *address, unsigned index)
{
    return address->s6_addr[index / 8] & (0x80 >> index % 8);
}

static bool contains(const struct address_range *range, const struct in6_addr *address)
{
    for (unsigned i = 0; i < range->bits; i++)
        if (bit(&range->base, i) != bit(address, i))
            return false;
    return true;
}

static bool parse_prefix_length(const char *digits, bool ipv4, unsigned *bits)
{
    size_t count = strspn(digits, "0123456789");
    if (!count || count > 3 || digits[count])
        return false;

    *bits = (unsigned)strtoul(digits, NULL, 10);
    if (ipv4)
        *bits += MAPPED_BITS;
    return *bits <= ADDRESS_BITS;
}

bool address_range_parse(const char *text, struct address_range *range, struct error *error)
{
    size_t size = strcspn(text, "/");
    CLEANUP(free_text) char *base = xstrndup(text, size);
    *range = (struct address_range){.bits = ADDRESS_BITS, .single = !text[size]};

    if (!address_parse(base, &range->base))
        return fail(error, "'%s' is not an IP address, or a range such as 10.0.0.0/8", text);
    if (range->single)
        return true;

    bool ipv4 = !strchr(base, ':');
    if (!parse_prefix_length(text + size + 1, ipv4, &range->bits))
        return fail(error, "'%s' has a bad prefix length", text);

    for (unsigned i = range->bits; i < ADDRESS_BITS; i++)
        if (bit(&range->base, i))
            return fail(error, "'%s' has bits set beyond its prefix", text);
    return true;
}

static bool is_public(const struct in6_addr *address)
{
    for (size_t i = 0; i < ARRAY_COUNT(special); i++)
        if (contains(&special[i], address))
            return false;
    return contains(&all_ipv4, address) || contains(&global_ipv6, address);
}

bool address_allowed(const struct in6_addr *address, const struct address_range *range)
{
    if (!range)
        return is_public(address);

    /* An IPv6 range such as ::/0 names no IPv4 address. */
    bool same_family = contains(&all_ipv4, address) == contains(&all_ipv4, &range->base);
    return same_family && contains(range, address);
}

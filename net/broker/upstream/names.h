/* The formats of name resolution: /etc/hosts, resolv.conf and DNS (RFC 1035). It does no I/O. */
#pragma once

#include "policy/address.h"
#include "policy/host.h"

#define ADDRESSES_MAX  32
#define DNS_PACKET_MAX 4096

struct addresses {
    struct in6_addr items[ADDRESSES_MAX];
    size_t count;
};

/* Those past the limit are dropped. */
void addresses_add(struct addresses *addresses, const struct in6_addr *address);

/* Adds the addresses that a hosts file gives to a name. */
void names_search_hosts(const char *file, const char *name, struct addresses *found);

/* Copies the index'th word that follows `keyword` on any lines of a resolv.conf. */
bool names_setting(const char *file, const char *keyword, size_t index, char word[HOST_MAX + 1]);

/* Appends a query, with a random id, for a name that has passed host_parse. */
void names_make_query(struct buffer *query, const char *name, uint16_t type);

/* Adds the addresses in a reply. Returns its RCODE, or -1 if it is no reply to this query. */
int names_read_reply(const struct buffer *query, const uint8_t *reply, size_t size,
                     struct addresses *found);

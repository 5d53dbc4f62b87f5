/* /proc/net. The network's own code has the text; see net/census.h. */
#include "guest/fs/synthetic/node.h"
#include "guest/net/census.h"
#include "guest/net/socket.h"

static void show_tcp(struct text *out, const struct subject *subject)
{
    (void)subject;
    census_show_inet(out, AF_INET, IPPROTO_TCP);
}

static void show_tcp6(struct text *out, const struct subject *subject)
{
    (void)subject;
    census_show_inet(out, AF_INET6, IPPROTO_TCP);
}

static void show_udp(struct text *out, const struct subject *subject)
{
    (void)subject;
    census_show_inet(out, AF_INET, IPPROTO_UDP);
}

static void show_udp6(struct text *out, const struct subject *subject)
{
    (void)subject;
    census_show_inet(out, AF_INET6, IPPROTO_UDP);
}

static void show_unix(struct text *out, const struct subject *subject)
{
    (void)subject;
    census_show_unix(out);
}

static void show_sockstat(struct text *out, const struct subject *subject)
{
    (void)subject;
    census_show_totals(out);
}

static void show_dev(struct text *out, const struct subject *subject)
{
    (void)subject;
    census_show_interfaces(out);
}

static void show_route(struct text *out, const struct subject *subject)
{
    (void)subject;
    census_show_routes(out);
}

const struct node proc_net_nodes[] = {
    NODE_SHOW("dev", show_dev),
    NODE_TEXT("if_inet6", "00000000000000000000000000000001 01 80 10 80       lo\n"),
    NODE_SHOW("route", show_route),
    NODE_SHOW("sockstat", show_sockstat),
    NODE_SHOW("tcp", show_tcp),
    NODE_SHOW("tcp6", show_tcp6),
    NODE_SHOW("udp", show_udp),
    NODE_SHOW("udp6", show_udp6),
    NODE_SHOW("unix", show_unix),
    {0},
};

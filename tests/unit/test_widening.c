#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "policy/review/widening.h"
#include "tests/unit/specs.h"
#include "tests/unit/unit.h"

#define GRANT(keys) "grants: {g: {" keys "}}\n"
#define URL(keys)   GRANT("url: 'https://a.test', " keys)
#define TWO         "grants: {g: {url: 'https://a.test', write: [PUT /a]}, h: {tcp: 'h.test:1'}}\n"
#define BANDS       TWO "bands: {all: [g, h], some: [g.read], none: []}\nstart_band: all\n"

/* OLD, NEW, what NEW gains, and what OLD gains: NULL for nothing. */
static const char *const cases[][4] = {
    {"args: [a]", "args: [b]\nenv: {A: b}", NULL, NULL},
    {"", "limits: {memory: 1G}", "1GiB of memory", NULL},
    {"", "limits: {time: 1h}", "1h of time", NULL},
    {"", "limits: {output: 2G}", "2GiB of output", NULL},
    {"limits: {cpu_time: 1s}", "", "cpu_time unlimited (was 1s)", NULL},
    {"limits: {cpu: 10%}", "limits: {cpu: 20%}", "cpu 20% (was 10%)", NULL},
    {"", "limits: {cpus: 4}", "4 vCPUs (was 1)", NULL},
    {"limits: {cpus: 2, cpu: 150%}", "limits: {cpus: 2}", "cpu unlimited (was 150%)", NULL},
    {"limits: {cpus: 1}", "limits: {cpus: 2, cpu: 150%}", "2 vCPUs", NULL},
    {"limits: {disk_rate: 1M/s}", "limits: {net_rate: 1M/s}", "disk_rate unl", "net_rate unl"},
    {"", "spawn: true", "child processes", NULL},
    {"params: [A]", "params: [B, A]", "variable B", NULL},
    {"", GRANT("input: /in"), "g: input", NULL},
    {GRANT("input: /a"), GRANT("input: /b"), NULL, NULL},
    {GRANT("input: /a"), GRANT("volume: /a"), "g: volume", "g: input"},
    {GRANT("output: /a, size: 1M"), GRANT("output: /a, size: 2M"), "keep 2MiB", NULL},
    {GRANT("disk: /a"), GRANT("disk: /a, write: true"), "write to the disk", NULL},
    {URL(""), "grants: {renamed: {url: 'https://A.test:443'}}", NULL, NULL},
    {URL(""), GRANT("tcp: 'a.test:443'"), "BROAD: opaque TCP", "sends requests"},
    {URL(""), GRANT("url: 'http://a.test:443'"), "http://", "https://"},
    {GRANT("url: 'https://b.a.test'"), GRANT("url: 'https://*.a.test'"), "wildcard", NULL},
    {URL(""), URL("address: 127.0.0.1"), "BROAD: the address", "dial any public"},
    {URL("address: 10.0.0.1"), URL("address: 10.0.0.0/8"), "dial 10.0.0.0/8", NULL},
    {URL("ca: one"), URL("ca: two"), "other CAs", "other CAs"},
    {URL("read: [GET /a/*]"), URL("read: [GET /a/**]"), "read GET /a/**", NULL},
    {URL("write: [POST /a]"), URL("read: [POST /a]"), "BROAD: POST /a", NULL},
    {URL("read: [POST /a]"), URL("read: [POST /a], write: [POST /b]"), "write, with", NULL},
    {URL("read: [POST /**], write: [POST /a/*]"), URL("read: [POST /**]"), "without approval",
     NULL},
    {URL("read: [POST /a/b], write: [POST /*/b]"), URL("read: [POST /a/b]"), "without", "write"},
    {URL("read: [POST /**], graphql: /q"), URL("read: [POST /**]"), "send POST /q without",
     "GraphQL"},
    {URL("write: [PUT /a]"), URL("write: [{rule: PUT /a, dry_run: a=b}]"), "dry run", NULL},
    {URL("websocket: [/a]"), URL("websocket: [/*]"), "WebSocket at /*", NULL},
    {URL(""), URL("secret: {basic: me}"), "the secret g goes to", NULL},
    {URL("secret: {header: A}"), URL("secret: {header: B}"), "B: {}", "A: {}"},
    {URL("secret: {header: A}"), "grants: {k: {url: 'https://a.test', secret: {header: A}}}",
     "secret k", "secret g"},
    {URL("identity: {audience: a}"), URL("identity: {audience: a, lifetime: 1h}"), "1h", NULL},
    {URL("expires: 1m"), URL(""), "expire", NULL},
    {URL("budget: {requests: 1}"), URL("budget: {requests: 2}"), "1 requests", NULL},
    {URL("budget: {bytes: 1K}"), URL(""), "1KiB", NULL},
    {GRANT("url: 'https://*.a.test', budget: {requests: 1}"),
     "grants: {b: {url: 'https://b.a.test', budget: {requests: 1}},"
     " c: {url: 'https://c.a.test', budget: {requests: 1}}}",
     "c: pass the old budget", "wildcard"},
    {TWO "bands: {b: [g]}\nstart_band: b", TWO, "h: use more of it from the start", NULL},
    {TWO "bands: {a: [], b: [g]}\nstart_band: a", TWO "bands: {a: [], b: [g]}\nstart_band: b",
     "from the start", NULL},
    {TWO "bands: {a: [], b: [g.read]}\nstart_band: a", TWO "bands: {a: [], b: [g]}\nstart_band: a",
     "in the band b", NULL},
    {TWO "bands: {a: [g], b: [h]}\nstart_band: a", TWO "bands: {a: [g], c: [g, h]}\nstart_band: a",
     "in the band c", NULL},
    {BANDS "narrow: [{after_use: h, to: none}]", BANDS, "after using h", NULL},
    {BANDS "narrow: [{after_use: h, to: none}]", BANDS "narrow: [{after_use: h, to: some}]",
     "after using h", NULL},
    {BANDS "narrow: [{after_denials: 1, to: none}]", BANDS "narrow: [{after_denials: 2, to: none}]",
     "after 1 denials", NULL},
};

static void expect(const struct table *old, const struct table *new, const char *gain)
{
    struct buffer out = {0};
    describe_widenings(&out, old, new);
    ck_assert_msg(gain ? out.size && strstr(out.data, gain) : !out.size, "wanted %s, got %s",
                  gain ?: "nothing", out.data ?: "nothing");
    buffer_free(&out);
}

START_TEST(a_widening_shows_in_one_direction)
{
    struct table tables[2];
    for (int side = 0; side < 2; side++) {
        char *text = xasprintf(SPEC_HEAD "%s", cases[_i][side]);
        tables[side] = table_of_spec(text);
        free(text);
        expect(&tables[side], &tables[side], NULL);
    }
    expect(&tables[0], &tables[1], cases[_i][2]);
    expect(&tables[1], &tables[0], cases[_i][3]);
    table_free(&tables[0]);
    table_free(&tables[1]);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_widening_shows_in_one_direction, 0, ARRAY_COUNT(cases));
}

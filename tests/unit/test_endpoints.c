/* Host names and addresses. These are decisions alone: nothing here opens a socket. */
#include <string.h>

#include "policy/address.h"
#include "policy/host.h"
#include "tests/unit/unit.h"

static const char *const bad_authorities[] = {
    "",
    ".",
    "a..b",
    ".a",
    "a.b..",
    "[::1]",
    "[::1]:443",
    "a b",
    "a.test:",
    "a.test:0",
    "a.test:0443",
    "a.test:+443",
    "a.test:65536",
    "a.test:4294967739",
    "a.test:443:443",
    "u@a.test",
    "a.test/",
    "caf\xc3\xa9.test",
    "*.a.test",
    "a%2etest",
    "2130706433",
    "127.1",
    "0x7f.0.0.0x1",
    "010.0.0.1",
    "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.test",
};

START_TEST(odd_authorities_are_refused)
{
    struct endpoint endpoint = {.scheme = SCHEME_HTTPS};
    ck_assert(!authority_parse(bad_authorities[_i], strlen(bad_authorities[_i]), &endpoint));
}

START_TEST(names_are_folded_and_matched_by_whole_labels)
{
    char host[HOST_MAX + 1], longest[HOST_MAX + 2];
    ck_assert(!host_parse("a.test\0.b", 9, host));
    for (size_t i = 0; i < sizeof longest; i++)
        longest[i] = i % 10 == 9 ? '.' : 'a';
    ck_assert(host_parse(longest, HOST_MAX, host) && !host_parse(longest, HOST_MAX + 1, host));
    ck_assert(host_parse("API.Example.COM.", 16, host));
    ck_assert_str_eq(host, "api.example.com");
    ck_assert(host_matches("*.example.com", host) &&
              host_matches("*.example.com", "a.b.example.com"));
    ck_assert(!host_matches("*.example.com", "example.com"));
    ck_assert(!host_matches("*.example.com", "badexample.com"));
    ck_assert(!host_matches("*.example.com", "a.example.com.test"));
    ck_assert(!host_matches("example.com", host));
}

static struct endpoint url(const char *text)
{
    struct endpoint endpoint;
    struct error error;
    ck_assert_msg(endpoint_parse(text, false, &endpoint, &error), "%s", error.text);
    return endpoint;
}

START_TEST(grants_name_an_origin_and_nothing_else)
{
    struct endpoint wide = url("https://*.a.test"), one = url("https://X.a.test:443/");
    struct endpoint plain = url("http://x.a.test"), deeper = url("https://*.b.a.test");
    ck_assert(endpoint_covers(&wide, &one) && !endpoint_covers(&one, &wide));
    ck_assert(endpoint_covers(&wide, &deeper) && !endpoint_covers(&deeper, &wide));
    ck_assert(!endpoint_covers(&one, &plain) && !endpoint_covers(&plain, &one));
    static const char *const bad[] = {"a.test",
                                      "ftp://a.test",
                                      "https://a.test/v1",
                                      "https://a.test?x",
                                      "https://*",
                                      "https://a.*.test",
                                      "https://*.10.0.0.1",
                                      "http://localhost",
                                      "http://127.0.0.1:80",
                                      "http://u:p@a.test"};
    struct error error;
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        ck_assert_msg(!endpoint_parse(bad[i], false, &one, &error), "%s", bad[i]);
    ck_assert(!endpoint_parse("db.test", true, &one, &error));
    ck_assert(endpoint_parse("db.test:5432", true, &one, &error) && one.port == 5432);
}

static bool allowed(const char *address_text, const char *range_text)
{
    struct in6_addr address;
    struct address_range range;
    struct error error;
    ck_assert(address_parse(address_text, &address));
    ck_assert(!range_text || address_range_parse(range_text, &range, &error));
    return address_allowed(&address, range_text ? &range : NULL);
}

static const char *const not_public[] = {
    "0.0.0.0",       "127.0.0.1",         "127.255.255.254",   "10.0.0.1",
    "172.16.0.0",    "172.31.255.255",    "192.168.1.1",       "169.254.169.254",
    "168.63.129.16", "100.64.0.0",        "100.127.255.255",   "198.19.0.1",
    "192.0.0.192",   "224.0.0.1",         "255.255.255.255",   "::",
    "::1",           "fe80::1",           "fec0::1",           "fc00::1",
    "fd00:ec2::254", "ff02::1",           "::ffff:127.0.0.1",  "::ffff:10.0.0.1",
    "::10.0.0.1",    "::ffff:0:10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::",
    "2001::a00:1",   "2001:db8::1",
};

START_TEST(an_address_that_is_not_public_must_be_named)
{
    ck_assert(!allowed(not_public[_i], NULL));
    ck_assert(allowed(not_public[_i], not_public[_i]));
}

START_TEST(public_addresses_are_allowed_unless_there_is_a_range)
{
    static const char *const public[] = {"9.255.255.255", "11.0.0.0",       "172.15.255.255",
                                         "172.32.0.0",    "100.63.255.255", "100.128.0.0",
                                         "2600::1",       "2001:200::1"};
    for (size_t i = 0; i < ARRAY_COUNT(public); i++)
        ck_assert_msg(allowed(public[i], NULL) && !allowed(public[i], "10.0.0.0/8"), "%s",
                      public[i]);
    ck_assert(allowed("10.255.0.1", "10.0.0.0/8") && allowed("fd00::5", "fd00::/8"));
    ck_assert(!allowed("127.0.0.1", "::/0") && !allowed("::1", "0.0.0.0/0"));
}

START_TEST(bad_ranges_are_refused)
{
    static const char *const bad[] = {
        "",       "a.test",      "10.0.0.0/",   "10.0.0.0/33",         "10.0.0.1/8",
        "::/129", "10.0.0.0/8x", "10.0.0.0/-8", "10.0.0.0/4294967304", "10.1"};
    struct address_range range;
    struct error error;
    for (size_t i = 0; i < ARRAY_COUNT(bad); i++)
        ck_assert_msg(!address_range_parse(bad[i], &range, &error), "%s", bad[i]);
}

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, odd_authorities_are_refused, 0, ARRAY_COUNT(bad_authorities));
    tcase_add_test(tests, names_are_folded_and_matched_by_whole_labels);
    tcase_add_test(tests, grants_name_an_origin_and_nothing_else);
    tcase_add_loop_test(tests, an_address_that_is_not_public_must_be_named, 0,
                        ARRAY_COUNT(not_public));
    tcase_add_test(tests, public_addresses_are_allowed_unless_there_is_a_range);
    tcase_add_test(tests, bad_ranges_are_refused);
}

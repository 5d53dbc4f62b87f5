#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "net/broker/upstream/names.h"
#include "tests/unit/unit.h"

enum {
    TYPE_A = 1,
    NO_ERROR = 0,
    NO_SUCH_NAME = 3
};

static bool is(const struct in6_addr *address, const char *text)
{
    struct in6_addr wanted;
    return address_parse(text, &wanted) && memcmp(address, &wanted, sizeof wanted) == 0;
}

START_TEST(the_hosts_files_are_read_by_words)
{
    struct addresses found = {0};
    names_search_hosts("# 10.0.0.9 a.test\n10.0.0.1\tb.test A.test\r\nbad a.test\n"
                       "10.0.0.2 aa.test # a.test\n\nfd00::1 a.test",
                       "a.test", &found);
    ck_assert(found.count == 2 && is(&found.items[0], "10.0.0.1") &&
              is(&found.items[1], "fd00::1"));

    const char *file = "; nameserver x\nnameserver a\nsearch b c\nnameserver d # e\n";
    char word[HOST_MAX + 1];
    ck_assert(names_setting(file, "nameserver", 1, word) && strcmp(word, "d") == 0);
    ck_assert(names_setting(file, "search", 1, word) && strcmp(word, "c") == 0);
    ck_assert(!names_setting(file, "nameserver", 2, word));
}

static const char reply[] = "\x12\x34\x81\x80\0\1\0\2\0\0\0\0\1a\4test\0\0\1\0\1"
                            "\xc0\x0c\0\5\0\1\0\0\0\0\0\4\1b\xc0\x0e"
                            "\1b\xc0\x0e\0\1\0\1\0\0\0\0\0\4\x0a\0\0\7";

/* On the heap, where a read past the end is caught. */
static int read_altered(size_t size, size_t index, uint8_t value, struct addresses *found)
{
    struct buffer query = {0};
    names_make_query(&query, "a.test", TYPE_A);
    memcpy(query.data, reply, 2); /* the id */
    uint8_t *copy = memcpy(xcalloc(size, 1), reply, size);
    copy[index] = value;
    *found = (struct addresses){0};
    int code = names_read_reply(&query, copy, size, found);
    free(copy);
    buffer_free(&query);
    return code;
}

START_TEST(a_reply_counts_only_for_its_own_query)
{
    struct addresses found;
    size_t size = sizeof reply - 1;
    ck_assert_int_eq(read_altered(size, 0, 0x12, &found), NO_ERROR);
    ck_assert(found.count == 1 && is(&found.items[0], "10.0.0.7"));
    ck_assert_int_eq(read_altered(size, 3, 0x83, &found), NO_SUCH_NAME);
    ck_assert_int_eq(read_altered(size, 0, 0x13, &found), -1);
    ck_assert_int_eq(read_altered(size, 2, 0x01, &found), -1);
    ck_assert_int_eq(read_altered(size, 13, 'b', &found), -1);
}

START_TEST(damaged_replies_are_read_within_bounds)
{
    struct addresses found;
    for (size_t size = 1; size < sizeof reply - 1; size++) {
        read_altered(size, 0, 0x12, &found);
        ck_assert_uint_eq(found.count, 0);
        for (unsigned value = 0; value < 256; value++)
            read_altered(sizeof reply - 1, size, (uint8_t)value, &found);
    }
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, the_hosts_files_are_read_by_words);
    tcase_add_test(tests, a_reply_counts_only_for_its_own_query);
    tcase_add_test(tests, damaged_replies_are_read_within_bounds);
}

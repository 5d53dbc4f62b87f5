#include <string.h>

#include "net/gateway/address_book.h"
#include "tests/unit/release.h"
#include "tests/unit/unit.h"

static struct address_book book;
static char text[NET_BOOK_SIZE];

static void reopen(void)
{
    address_book_free(&book);
    address_book_open(&book, text);
}

START_TEST(a_later_gateway_gives_each_name_the_same_address)
{
    reopen();
    uint32_t a = address_book_assign(&book, "a.test"), b = address_book_assign(&book, "b.test");
    reopen();
    ck_assert_uint_eq(address_book_assign(&book, "c.test"), NET_NAMES_BASE + 2);
    ck_assert_uint_eq(address_book_assign(&book, "b.test"), b);
    ck_assert_str_eq(address_book_name(&book, a), "a.test");
    ck_assert_ptr_null(address_book_name(&book, NET_NAMES_BASE - 1));
    ck_assert_str_eq(text, "a.test\nb.test\nc.test\n");
}

START_TEST(a_line_that_is_no_name_retires_its_address)
{
    strcpy(text, "\nNot a name\nb.test\na-line-that-was-cut-short");
    reopen();
    ck_assert_ptr_null(address_book_name(&book, NET_NAMES_BASE));
    ck_assert_ptr_null(address_book_name(&book, NET_NAMES_BASE + 1));
    ck_assert_uint_eq(address_book_assign(&book, "c.test"), NET_NAMES_BASE + 3);
    reopen();
    ck_assert_str_eq(address_book_name(&book, NET_NAMES_BASE + 3), "c.test");
    ck_assert_ptr_null(address_book_name(&book, NET_NAMES_BASE + 4));
}

START_TEST(a_full_book_is_not_overrun)
{
    char name[HOST_MAX + 1] = "";
    memset(name, 'a', HOST_MAX);
    for (size_t i = 0; i < NET_BOOK_LINES_MAX - 1; i++) {
        memset(text + i * (HOST_MAX + 1), '?', HOST_MAX);
        text[i * (HOST_MAX + 1) + HOST_MAX] = '\n';
    }
    reopen();
    ck_assert_uint_eq(address_book_assign(&book, name), NET_NAMES_BASE + NET_BOOK_LINES_MAX - 1);
    reopen();
    ck_assert_uint_eq(address_book_assign(&book, "b.test"), 0);
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_later_gateway_gives_each_name_the_same_address);
    tcase_add_test(tests, a_line_that_is_no_name_retires_its_address);
    tcase_add_test(tests, a_full_book_is_not_overrun);
}

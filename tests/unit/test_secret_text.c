#include <string.h>

#include "launcher/task/secret_text.h"
#include "tests/unit/unit.h"

#define NOW 1700000000

static const struct {
    const char *text, *value;
    int64_t expires;
} accepted[] = {
    {"s3cret", "s3cret", 0},
    {"\xef\xbb\xbf s3cret \r\n\n", "s3cret", 0},
    {"two words\n", "two words", 0},
    {"{\"value\":\"s3cret\"}\n", "s3cret", 0},
    {"{\"value\":\"s3cret\",\"expires\":1700000060}", "s3cret", NOW + 60},
    {"{\"value\":\"s3cret\",\"expires\":1700000060.7}", "s3cret", NOW + 60},
    {"{\"value\":\"s3cret\",\"expires_in\":90}", "s3cret", NOW + 90},
    {"{\"value\":\"s3cret\",\"expires\":\"2023-11-14T22:14:20Z\"}", "s3cret", NOW + 60},
    {"{\"value\":\"s3cret\",\"expires\":\"2023-11-15T00:14:20.25+02:00\"}", "s3cret", NOW + 60},
    {"{\"Version\":1,\"AccessKeyId\":\"A\",\"SecretAccessKey\":\"B\"}", "A:B", 0},
    {"{\"AccessKeyId\":\"A\",\"SecretAccessKey\":\"B\",\"SessionToken\":\"C\","
     "\"Expiration\":\"2023-11-14T22:14:20+00:00\"}",
     "A:B:C", NOW + 60},
};

static const char *const refused[] = {
    "",
    " \n",
    "{s3cret",
    "{\"token\":\"s3cret\"}",
    "{\"value\":\"s3cret\",\"expiry\":1700000060}",
    "{\"value\":\"s3cret\",\"expires\":1700000060,\"expires_in\":5}",
    "{\"value\":\"s3cret\",\"expires\":1700000000}",
    "{\"value\":\"s3cret\",\"expires\":1700000060000}",
    "{\"value\":\"s3cret\",\"expires\":\"2023-11-14T22:14:20\"}",
    "{\"value\":\"s3cret\",\"expires\":\"s3cret\"}",
    "{\"value\":\"s3cret\",\"expires_in\":-1}",
    "{\"value\":\"s3cret\\u0000\"}",
};

START_TEST(takes_the_value_and_expiry)
{
    struct buffer text = {0};
    struct error error;
    int64_t expires;
    buffer_append_text(&text, accepted[_i].text);
    ck_assert_msg(secret_text_parse(&text, NOW, &expires, &error), "%s", error.text);
    ck_assert_str_eq(text.data, accepted[_i].value);
    ck_assert_int_eq(expires, accepted[_i].expires);
    buffer_free(&text);
}
END_TEST

START_TEST(refuses_without_quoting)
{
    struct buffer text = {0};
    struct error error;
    buffer_append_text(&text, refused[_i]);
    ck_assert(!secret_text_parse(&text, NOW, &(int64_t){0}, &error));
    ck_assert_ptr_null(strstr(error.text, "s3cret"));
    buffer_free(&text);
}
END_TEST

START_TEST(refuses_a_nul)
{
    struct buffer text = {0};
    buffer_append(&text, "a\0b", 3);
    ck_assert(!secret_text_parse(&text, NOW, &(int64_t){0}, &(struct error){0}));
    buffer_free(&text);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, takes_the_value_and_expiry, 0, ARRAY_COUNT(accepted));
    tcase_add_loop_test(tests, refuses_without_quoting, 0, ARRAY_COUNT(refused));
    tcase_add_test(tests, refuses_a_nul);
}

#include <stdio.h>
#include <string.h>

#include "base/base64.h"
#include "net/broker/redact.h"
#include "tests/unit/unit.h"

#define SECRET "ab/ab/c+\"0123456789"

static void feed(struct redactor *redactor, const char *bytes, size_t size, struct buffer *out)
{
    struct piece data = redactor_feed(redactor, (struct piece){bytes, size});
    buffer_append(out, data.data, data.size);
}

START_TEST(a_secret_is_hidden_wherever_the_stream_is_cut)
{
    static const char input[] = "ab/" SECRET SECRET " ab/ab/c",
                      expected[] = "ab/************************************** ab/ab/c";
    struct needles needles = {0};
    needles_add(&needles, SECRET);
    for (size_t a = 1; a < strlen(input); a++) {
        for (size_t b = a + 1; b < strlen(input); b++) {
            struct redactor redactor = {.needles = &needles};
            struct buffer out = {0};
            feed(&redactor, input, a, &out);
            feed(&redactor, input + a, b - a, &out);
            feed(&redactor, input + b, strlen(input) - b, &out);
            feed(&redactor, "", 0, &out);
            ck_assert_str_eq(out.data, expected);
            buffer_free(&out);
            buffer_free(&redactor.window);
        }
    }
    needles_free(&needles);
}

START_TEST(only_what_may_begin_a_secret_is_held_back)
{
    struct needles needles = {0};
    needles_add(&needles, SECRET);
    for (int eager = 0; eager < 2; eager++) {
        struct redactor redactor = {.needles = &needles, .eager = eager};
        struct buffer out = {0};
        feed(&redactor, "data: 1\n\nab/", 12, &out);
        ck_assert_str_eq(out.data, eager ? "data: 1\n\nab/" : "data: 1\n\n");
        feed(&redactor, &SECRET[3], strlen(SECRET) - 3, &out);
        ck_assert_str_eq(out.data + 9, eager ? "ab/****************" : "*******************");
        buffer_free(&out);
        buffer_free(&redactor.window);
    }
    needles_free(&needles);
}

static size_t stars(const struct needles *needles, const char *text)
{
    char copy[100];
    size_t count = 0;
    needles_hide(needles, copy, (size_t)snprintf(copy, sizeof copy, "%s", text));
    for (const char *at = copy; *at; at++)
        count += *at == '*';
    return count;
}

START_TEST(common_encodings_are_hidden_too)
{
    struct needles needles = {0};
    needles_add(&needles, SECRET);
    static const char *const forms[] = {"ab/ab/c+\\\"0123456789", "ab\\/ab\\/c+\\\"0123456789",
                                        "ab%2Fab%2Fc%2B%220123456789", "ab/ab/c%2B%220123456789"};
    for (size_t i = 0; i < ARRAY_COUNT(forms); i++)
        ck_assert_uint_eq(stars(&needles, forms[i]), strlen(forms[i]));
    static const char text[] = "Bearer " SECRET "\r\n";
    for (size_t skip = 0; skip < 3; skip++) {
        struct buffer encoded = {0};
        base64_encode(&encoded, text + skip, strlen(text + skip));
        ck_assert_uint_ge(stars(&needles, encoded.data), strlen(SECRET) * 4 / 3 - 1);
        buffer_free(&encoded);
    }
    needles_free(&needles);
}

START_TEST(renewals_keep_recent_secrets_in_bounded_room)
{
    struct needles needles = {0};
    char secret[32];
    for (int i = 0; i < 1000; i++) {
        snprintf(secret, sizeof secret, "token-number-%04d", i);
        needles_add(&needles, secret);
    }
    ck_assert_uint_eq(needles.count, NEEDLES_MAX);
    ck_assert_uint_eq(stars(&needles, "token-number-0999 token-number-0970"), 34);
    needles_free(&needles);
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_secret_is_hidden_wherever_the_stream_is_cut);
    tcase_add_test(tests, only_what_may_begin_a_secret_is_held_back);
    tcase_add_test(tests, common_encodings_are_hidden_too);
    tcase_add_test(tests, renewals_keep_recent_secrets_in_bounded_room);
}

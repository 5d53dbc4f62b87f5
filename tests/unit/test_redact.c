#include <stdio.h>
#include <string.h>

#include "base/text.h"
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
    json_auto_t *needles = json_object();
    needles_add(needles, SECRET);
    for (size_t a = 1; a < strlen(input); a++) {
        for (size_t b = a + 1; b < strlen(input); b++) {
            struct redactor redactor = {.needles = needles};
            struct buffer out = {0};
            feed(&redactor, input, a, &out);
            feed(&redactor, input + a, b - a, &out);
            feed(&redactor, input + b, strlen(input) - b, &out);
            feed(&redactor, "", 0, &out);
            ck_assert_str_eq(out.data, expected);
            buffer_free(&out);
            redactor_free(&redactor);
        }
    }
}

START_TEST(only_what_may_begin_a_secret_is_held_back)
{
    json_auto_t *needles = json_object();
    needles_add(needles, SECRET);
    for (int eager = 0; eager < 2; eager++) {
        struct redactor redactor = {.needles = needles, .eager = eager};
        struct buffer out = {0};
        feed(&redactor, "data: 1\n\nab/", 12, &out);
        ck_assert_str_eq(out.data, eager ? "data: 1\n\nab/" : "data: 1\n\n");
        feed(&redactor, &SECRET[3], strlen(SECRET) - 3, &out);
        ck_assert_str_eq(out.data + 9, eager ? "ab/****************" : "*******************");
        buffer_free(&out);
        redactor_free(&redactor);
    }
}

static size_t stars(json_t *needles, const char *text)
{
    CLEANUP(redactor_free) struct redactor redactor = {needles, .eager = true};
    struct piece hidden = redactor_feed(&redactor, (struct piece){text, strlen(text)});
    size_t count = 0;
    for (size_t i = 0; i < hidden.size; i++)
        count += hidden.data[i] == '*';
    return count;
}

START_TEST(common_encodings_are_hidden_too)
{
    json_auto_t *needles = json_object();
    needles_add(needles, SECRET);
    static const char *const forms[] = {"ab/ab/c+\\\"0123456789", "ab\\/ab\\/c+\\\"0123456789",
                                        "ab%2Fab%2Fc%2B%220123456789", "ab/ab/c%2B%220123456789"};
    for (size_t i = 0; i < ARRAY_COUNT(forms); i++)
        ck_assert_uint_eq(stars(needles, forms[i]), strlen(forms[i]));
    static const char text[] = "Bearer " SECRET "\r\n";
    for (size_t skip = 0; skip < 3; skip++) {
        struct buffer encoded = {0};
        base64_encode(&encoded, text + skip, strlen(text + skip));
        ck_assert_uint_ge(stars(needles, encoded.data), strlen(SECRET) * 4 / 3 - 1);
        buffer_free(&encoded);
    }
}

START_TEST(secrets_that_overlap_are_both_hidden)
{
    json_auto_t *needles = json_object();
    needles_add(needles, "first-shared");
    needles_add(needles, "shared-second");
    ck_assert_uint_eq(stars(needles, "first-shared-second"), strlen("first-shared-second"));
}

START_TEST(renewals_keep_recent_secrets_in_bounded_room)
{
    json_auto_t *needles = json_object();
    char secret[32];
    for (int i = 0; i < 1000; i++) {
        snprintf(secret, sizeof secret, "token-number-%04d", i);
        needles_add(needles, secret);
    }
    ck_assert_uint_eq(json_object_size(needles), NEEDLES_MAX);
    ck_assert_uint_eq(stars(needles, "token-number-0999 token-number-0970"), 34);
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_secret_is_hidden_wherever_the_stream_is_cut);
    tcase_add_test(tests, only_what_may_begin_a_secret_is_held_back);
    tcase_add_test(tests, common_encodings_are_hidden_too);
    tcase_add_test(tests, secrets_that_overlap_are_both_hidden);
    tcase_add_test(tests, renewals_keep_recent_secrets_in_bounded_room);
}

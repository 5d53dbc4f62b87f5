#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "net/broker/echo/redact.h"
#include "tests/unit/release.h"
#include "tests/unit/unit.h"

#define SECRET "ab/ab/c+\"0123456789"
#define TOKEN  "ab/ab/c+~0123456789="

static struct secrets secrets;

static void set_secret(const char *text)
{
    secrets_free(&secrets);
    secrets = (struct secrets){0};
    secrets_add(&secrets, text);
}

static void feed(struct redactor *redactor, const char *bytes, size_t size, struct buffer *out)
{
    struct piece input = {bytes, size};
    struct piece data = size ? redactor_feed(redactor, input) : redactor_finish(redactor, input);
    buffer_append(out, data.data, data.size);
}

static void expect_at_every_cut(const char *input, const char *expected)
{
    for (size_t a = 1; a < strlen(input); a++) {
        for (size_t b = a + 1; b < strlen(input); b++) {
            CLEANUP(redactor_free) struct redactor redactor = {.secrets = &secrets};
            CLEANUP(buffer_free) struct buffer out = {0};
            feed(&redactor, input, a, &out);
            feed(&redactor, input + a, b - a, &out);
            feed(&redactor, input + b, strlen(input) - b, &out);
            feed(&redactor, "", 0, &out);
            if (strcmp(out.data, expected) != 0)
                ck_abort_msg("cut at %zu and %zu gave %s", a, b, out.data);
        }
    }
}

START_TEST(a_secret_is_hidden_wherever_the_stream_is_cut)
{
    set_secret(SECRET);
    expect_at_every_cut("ab/" SECRET SECRET " ab/ab/c",
                        "ab/************************************** ab/ab/c");

    set_secret(TOKEN);
    expect_at_every_cut("\"ab\\/ab/c\\u002B~0123456789\\u003d\"",
                        "\"*******************************\"");
    expect_at_every_cut("a:\n  YWIvYWIvYyt+MDEy\r\n  MzQ1Njc4OT0=\n",
                        "a:\n  ****************\r\n*************=\n");
}

static size_t passed_of(const char *text)
{
    CLEANUP(redactor_free) struct redactor redactor = {.secrets = &secrets};
    return redactor_feed(&redactor, (struct piece){text, strlen(text)}).size;
}

START_TEST(what_is_held_back_does_not_depend_on_the_secret)
{
    static const char *const secrets_to_try[] = {TOKEN, "zy/xw/v+~9876543210=zyx", "hunter2"};
    static const struct {
        const char *passes, *waits;
    } streams[] = {
        {"data: 1\n\n", "ab/"}, {"data: 1\n\n", "zy/"},     {"guess ", "a"},
        {"guess ", "q"},        {"{\"a\":1}", ""},          {"a line of a log\n", ""},
        {"pong\n", ""},         {"", "YWIvYWIvYyt+MDEy\n"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(secrets_to_try); i++) {
        set_secret(secrets_to_try[i]);
        for (size_t j = 0; j < ARRAY_COUNT(streams); j++) {
            char text[64];
            snprintf(text, sizeof text, "%s%s", streams[j].passes, streams[j].waits);
            ck_assert_uint_eq(passed_of(text), strlen(streams[j].passes));
        }
    }
}

START_TEST(an_endless_word_takes_bounded_room)
{
    static char word[10000];
    memset(word, 'a', sizeof word);
    set_secret(TOKEN);
    CLEANUP(redactor_free) struct redactor redactor = {.secrets = &secrets};
    for (int i = 0; i < 10; i++)
        redactor_feed(&redactor, (struct piece){word, sizeof word});
    ck_assert_uint_eq(redactor_held(&redactor), 4096);
    ck_assert_uint_le(redactor.text.size, sizeof word + 2 * 4096UL);
}

static size_t stars(const char *text)
{
    CLEANUP(redactor_free) struct redactor redactor = {.secrets = &secrets};
    struct piece hidden = redactor_finish(&redactor, (struct piece){text, strlen(text)});
    size_t count = 0;
    for (size_t i = 0; i < hidden.size; i++)
        count += hidden.data[i] == '*';
    ck_assert_uint_eq(count, redactor.masked);
    return count;
}

static void expect_hidden(const char *const *forms)
{
    for (; *forms; forms++)
        ck_assert_msg(stars(*forms) == strlen(*forms), "%s", *forms);
}

START_TEST(common_encodings_are_hidden_too)
{
    set_secret(SECRET);
    expect_hidden((const char *[]){"ab/ab/c+\\\"0123456789", "ab\\/ab\\/c+\\\"0123456789",
                                   "ab%2Fab%2Fc%2B%220123456789", "ab/ab/c%2B%220123456789",
                                   "ab/ab/c+&quot;0123456789", NULL});
    static const char text[] = "Bearer " SECRET "\r\n";
    for (size_t skip = 0; skip < 3; skip++) {
        CLEANUP(buffer_free) struct buffer encoded = {0};
        base64_encode(&encoded, text + skip, strlen(text + skip));
        ck_assert_uint_ge(stars(encoded.data), strlen(SECRET) * 4 / 3 - 1);
    }

    set_secret(TOKEN);
    expect_hidden((const char *[]){
        "ab%2fab/c%2b%7E0123456789%3D", "%61b/ab/c\\u002b\\x7e0123456789&#x3D;",
        "ab%252Fab/c%252B~0123456789=", "ab\\\\\\/ab/c\\\\u002B~0123456789=",
        "ab&#47;ab&sol;c&#43;~0123456789=", "YWIvYWIvYyt-MDEyMzQ1Njc4OT0",
        "YWIvYWIvYyt%2BMDEy\\r\\nMzQ1Njc4OT0", "YWJcL2FiXC9jK34wMTIzNDU2Nzg5PQ", NULL});
    ck_assert_uint_eq(stars("ab/ab/c ~0123456789= ab/ab/c+~0123456789"), 0);

    set_secret("pass phrase \xc3\xa9+\xf0\x9f\x94\x91");
    expect_hidden(
        (const char *[]){"pass+phrase+%C3%A9%2B%F0%9F%94%91", "pass phrase \\u00e9+\\ud83d\\udd11",
                         "pass phrase \\u00c3\\u00a9+\\u00f0\\u009f\\u0094\\u0091", NULL});
}

START_TEST(a_short_secret_is_never_masked)
{
    set_secret("postgres");
    CLEANUP(redactor_free) struct redactor redactor = {.secrets = &secrets};
    CLEANUP(buffer_free) struct buffer out = {0};
    feed(&redactor, "image: post", 11, &out);
    feed(&redactor, "gres:16\n", 8, &out);
    feed(&redactor, "more\n", 5, &out);
    ck_assert_str_eq(out.data, "image: ");
    ck_assert_int_eq(redactor.found, ECHO_TOO_SHORT);
}

START_TEST(secrets_that_overlap_are_both_hidden)
{
    set_secret("the-first-shared");
    secrets_add(&secrets, "shared-and-second");
    ck_assert_uint_eq(stars("the-first-shared-and-second"), strlen("the-first-shared-and-second"));
}

START_TEST(renewals_keep_recent_secrets_in_bounded_room)
{
    char secret[32];
    for (int i = 0; i < 1000; i++) {
        snprintf(secret, sizeof secret, "token-number-%04d", i);
        secrets_add(&secrets, secret);
    }
    ck_assert_uint_eq(secrets.count, SECRETS_MAX);
    ck_assert_uint_eq(stars("token-number-0999 token-number-0970"), 34);
}

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_secret_is_hidden_wherever_the_stream_is_cut);
    tcase_add_test(tests, what_is_held_back_does_not_depend_on_the_secret);
    tcase_add_test(tests, an_endless_word_takes_bounded_room);
    tcase_add_test(tests, common_encodings_are_hidden_too);
    tcase_add_test(tests, a_short_secret_is_never_masked);
    tcase_add_test(tests, secrets_that_overlap_are_both_hidden);
    tcase_add_test(tests, renewals_keep_recent_secrets_in_bounded_room);
}

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "tests/unit/unit.h"

static struct error error;

START_TEST(any_bytes_survive_a_line)
{
    unsigned seed = 1;
    for (size_t round = 0; round < 2000; round++) {
        char bytes[16];
        size_t size = round % sizeof bytes;
        for (size_t i = 0; i < size; i++)
            bytes[i] = (char)(rand_r(&seed) & (round / sizeof bytes % 2 ? 0xff : 0x7f));
        struct buffer line = {0}, got = {0};
        json_t *sent = json_object();
        json_set_bytes(sent, "body", bytes, size);
        json_append_line(&line, sent);
        ck_assert_uint_eq(strcspn(line.data, "\n\r\x1b"), line.size - 1);
        json_t *parsed = json_parse_object(line.data, line.size, &error);
        ck_assert(json_get_bytes(parsed, "body", &got) && got.size == size);
        ck_assert_mem_eq(got.data, bytes, size);
        json_decref(sent);
        json_decref(parsed);
        buffer_free(&line);
        buffer_free(&got);
    }
}
END_TEST

START_TEST(only_what_is_not_utf8_is_base64)
{
    struct buffer line = {0};
    json_t *object = json_object();
    json_set_text(object, "a", "\xc3\xa9");
    json_set_text(object, "b", "\xff");
    json_set_texts(object, "c", (const char *[]){"foob", "\xed\xa0\x80"}, 2);
    json_append_line(&line, object);
    ck_assert_str_eq(line.data, "{\"a\":\"\\u00E9\",\"b_base64\":\"/w==\","
                                "\"c_base64\":[\"Zm9vYg==\",\"7aCA\"]}\n");
    json_decref(object);
    buffer_free(&line);
}
END_TEST

static const char *const unclear[] = {
    "{}",
    "{\"a\":1}",
    "{\"a\":\"x\",\"a\":\"y\"}",
    "{\"a\":\"x\",\"a_base64\":\"eA==\"}",
    "{\"a_base64\":\"eA\"}",
    "{\"a_base64\":\"e===\"}",
    "{\"a_base64\":\"eA==eA==\"}",
    "{\"a_base64\":\"eA\\u0000A\"}",
    "{\"a\":\"x\"} {}",
};

START_TEST(unclear_fields_are_refused)
{
    struct buffer got = {0};
    json_t *object = json_parse_object(unclear[_i], strlen(unclear[_i]), &error);
    ck_assert(!json_get_bytes(object, "a", &got));
    json_decref(object);
    buffer_free(&got);
}
END_TEST

START_TEST(text_has_no_nul)
{
    json_t *object = json_object();
    json_set_bytes(object, "a", "x\0y", 3);
    ck_assert_ptr_null(json_get_text(object, "a"));
    json_decref(object);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, any_bytes_survive_a_line);
    tcase_add_test(tests, only_what_is_not_utf8_is_base64);
    tcase_add_loop_test(tests, unclear_fields_are_refused, 0, ARRAY_COUNT(unclear));
    tcase_add_test(tests, text_has_no_nul);
}

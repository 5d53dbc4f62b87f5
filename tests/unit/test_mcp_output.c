#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "clients/mcp/output.h"
#include "tests/unit/unit.h"

#define START "\033]1337;File=inline=1:"
#define GIF   START "R0lGODlh\a"

static json_t *content_of(struct buffer *out)
{
    json_t *content = json_array();
    output_add(content, out, &(struct buffer){0});
    buffer_free(out);
    return content;
}

static const char *text_of(const json_t *content)
{
    return json_get_text(json_array_get(content, 0), "text");
}

static const struct {
    const char *printed, *text;
    size_t images;
} cases[] = {
    {"a\tb\\n\n\r\033[2J\xe2\x80\xae\xc3", "a\tb\\n\n\\x0d\\x1b[2J\\xe2\\x80\\xae\\xc3", 0},
    {"a" GIF "b" GIF, "a[image 1]b[image 2]", 2},
    {START "R0lGODlh", "\\x1b]1337;File=inline=1:R0lGODlh", 0},
    {START "PHN2Zz4=\a", "[not a PNG, JPEG or GIF]", 0},
    {START "R0lGODlh\"}\n\a", "[not a PNG, JPEG or GIF]", 0},
    {START "\a\033]1337;File=\a", "[not a PNG, JPEG or GIF][not a PNG, JPEG or GIF]", 0},
};

START_TEST(text_is_escaped_and_images_are_lifted_out)
{
    struct buffer out = {0};
    buffer_append_text(&out, cases[_i].printed);
    json_auto_t *content = content_of(&out);
    ck_assert_str_eq(text_of(content) + strlen("stdout:\n"), cases[_i].text);
    ck_assert_uint_eq(json_array_size(content), 1 + cases[_i].images);
}
END_TEST

START_TEST(long_text_keeps_both_ends_and_whole_characters)
{
    struct buffer out = {0};
    for (size_t i = 0; i < OUTPUT_TEXT_MAX; i++)
        buffer_append_text(&out, "€");
    buffer_append_text(&out, "end");
    json_auto_t *content = content_of(&out);
    ck_assert_ptr_nonnull(strstr(text_of(content), "€\n[65538 bytes left out]\n€"));
    ck_assert_ptr_nonnull(strstr(text_of(content), "€end"));
    ck_assert_ptr_null(strchr(text_of(content), '\\'));
}
END_TEST

START_TEST(images_are_bounded_in_size_and_number)
{
    struct buffer out = {0};
    char *large = calloc(OUTPUT_IMAGE_BYTES_MAX + 1, 1);
    memcpy(large, "GIF89a", sizeof "GIF89a");
    buffer_append_text(&out, START);
    base64_encode(&out, large, OUTPUT_IMAGE_BYTES_MAX + 1);
    free(large);
    buffer_append_text(&out, "\a");
    for (int i = 0; i <= OUTPUT_IMAGES_MAX; i++)
        buffer_append_text(&out, GIF);
    json_auto_t *content = content_of(&out);
    ck_assert_uint_eq(json_array_size(content), 1 + OUTPUT_IMAGES_MAX);
    ck_assert_ptr_nonnull(strstr(text_of(content), "too large][image 1]"));
    ck_assert_ptr_nonnull(strstr(text_of(content), "[image 8][image left out"));
}
END_TEST

START_TEST(any_bytes_give_a_text_block)
{
    static const char *const pieces[] = {START, "\a", ":", "R0lG", "ODlh", "\n", "=", "\xf0\x9f"};
    unsigned seed = 1;
    for (int round = 0; round < 2000; round++) {
        struct buffer out = {0};
        for (int i = 0; i < 20; i++) {
            unsigned pick = (unsigned)rand_r(&seed) % 512;
            if (pick < 256 && pick % 4 == 0)
                buffer_append(&out, &(char){(char)rand_r(&seed)}, 1);
            else
                buffer_append_text(&out, pieces[pick % ARRAY_COUNT(pieces)]);
        }
        json_auto_t *content = content_of(&out);
        ck_assert(text_of(content) && !strchr(text_of(content), '\033'));
    }
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, text_is_escaped_and_images_are_lifted_out, 0, ARRAY_COUNT(cases));
    tcase_add_test(tests, long_text_keeps_both_ends_and_whole_characters);
    tcase_add_test(tests, images_are_bounded_in_size_and_number);
    tcase_add_test(tests, any_bytes_give_a_text_block);
}

#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/sha256.h"
#include "base/text.h"
#include "tests/unit/unit.h"

static const struct {
    const char *raw, *escaped;
    bool is_utf8;
} texts[] = {
    {"plain \"é\" 日本 \\", "plain \"é\" 日本 \\", true},
    {"a\nb\r\x1b[2J\x7f", "a\\nb\\x0d\\x1b[2J\\x7f", true},
    {"\xc2\x9b", "\\xc2\\x9b", true},           /* CSI */
    {"\xe2\x80\xa8", "\\xe2\\x80\\xa8", true},  /* line separator */
    {"\xc0\xaf", "\\xc0\\xaf", false},          /* overlong */
    {"\xed\xa0\x80", "\\xed\\xa0\\x80", false}, /* surrogate */
    {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80", false},
    {"\xf8\x88\x80\x80\x80", "\\xf8\\x88\\x80\\x80\\x80", false}, /* five bytes */
    {"cut\xe6\x97", "cut\\xe6\\x97", false},
    {"", "", true},
};

START_TEST(text_is_escaped_to_one_printable_line)
{
    struct buffer out = {0};
    text_escape(&out, texts[_i].raw, strlen(texts[_i].raw));
    ck_assert_str_eq(out.data, texts[_i].escaped);
    ck_assert_int_eq(text_is_utf8(texts[_i].raw, strlen(texts[_i].raw)), texts[_i].is_utf8);
    buffer_free(&out);
}
END_TEST

/* jansson must take all that is called UTF-8 here, or a record could not be written. */
START_TEST(utf8_is_what_jansson_takes)
{
    static const uint8_t edges[] = {0, 0x7f, 0x80, 0x8f, 0x90, 0x9f, 0xa0, 0xbf, 0xc0, 0xff};
    for (unsigned i = 0; i < 128 * 1000; i++) {
        uint8_t bytes[] = {(uint8_t)(0x80 + i / 1000), edges[i / 100 % 10], edges[i / 10 % 10],
                           edges[i % 10]};
        json_auto_t *string = json_stringn((const char *)bytes, sizeof bytes);
        if (text_is_utf8(bytes, sizeof bytes) != (string != NULL))
            ck_abort_msg("they differ on %02x %02x %02x %02x", bytes[0], bytes[1], bytes[2],
                         bytes[3]);
    }
}
END_TEST

START_TEST(a_digest_survives_its_text_form)
{
    struct digest digest = sha256_of("abc", 3), parsed;
    struct digest_text text = digest_format(&digest);
    ck_assert_str_eq(text.text,
                     "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    ck_assert(digest_parse(text.text, &parsed) && digest_equal(&digest, &parsed));
    ck_assert(!digest_parse(text.text + strlen("sha256:"), &parsed));
    text.text[sizeof text.text - 2] = '\0';
    ck_assert(!digest_parse(text.text, &parsed));
}
END_TEST

START_TEST(reading_stops_at_the_limit)
{
    int ends[2];
    struct buffer out = {0};
    ck_assert(!pipe(ends) && write_all(ends[1], "12345", 5) && !close(ends[1]));
    ck_assert_int_eq(read_to_end(ends[0], &out, 4 + (size_t)_i), _i);
    ck_assert(_i ? !strcmp(out.data, "12345") : errno == EFBIG);
    ck_assert(!read_exactly(ends[0], out.data, 1) && errno == ENODATA);
    buffer_free(&out);
}
END_TEST

START_TEST(a_memory_file_is_read_from_its_start_and_closed_with_its_scope)
{
    char path[32];
    CLEANUP(buffer_free) struct buffer out = {0};
    {
        CLEANUP(close_fd) int fd = memory_file("test", "abc", 3);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        ck_assert(read_to_end(fd, &out, 3) && read_path(path, &out, 6));
    }
    ck_assert_str_eq(out.data, "abcabc");
    ck_assert(!read_path(path, &out, 6) && errno == ENOENT);
}
END_TEST

START_TEST(an_inode_number_names_a_file_only_on_its_device)
{
    struct stat file = {.st_dev = 1, .st_ino = 2};
    ck_assert(is_same_file(file, file));
    ck_assert(!is_same_file(file, (struct stat){.st_dev = 3, .st_ino = 2}));
    ck_assert(!is_same_file(file, (struct stat){.st_dev = 1, .st_ino = 3}));
}
END_TEST

static unsigned tick(unsigned *clock)
{
    return *clock += 10;
}

START_TEST(min_and_max_read_each_argument_once)
{
    unsigned clock = 0;
    ck_assert_uint_eq(MIN(tick(&clock), 15), 10);
    ck_assert_uint_eq(MIN(25, tick(&clock)), 20);
    ck_assert_uint_eq(MAX(tick(&clock), 15), 30);
    ck_assert_uint_eq(MAX(15, MIN(tick(&clock), 45)), 40);
    ck_assert_uint_eq(clock, 40);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, min_and_max_read_each_argument_once);
    tcase_add_loop_test(tests, text_is_escaped_to_one_printable_line, 0, ARRAY_COUNT(texts));
    tcase_add_test(tests, a_memory_file_is_read_from_its_start_and_closed_with_its_scope);
    tcase_add_test(tests, an_inode_number_names_a_file_only_on_its_device);
    tcase_add_test(tests, utf8_is_what_jansson_takes);
    tcase_add_test(tests, a_digest_survives_its_text_form);
    tcase_add_loop_test(tests, reading_stops_at_the_limit, 0, 2);
}

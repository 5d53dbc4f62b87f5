#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"
#include "launcher/approvals/prompt_text.h"
#include "tests/unit/unit.h"

static bool render(struct buffer *out, const struct buffer *body, size_t columns, bool whole)
{
    json_t *facts = json_pack("{ss ss ss ss s[{ss ss}]}", "grant", "api", "method", "POST", "url",
                              "https://api.test/a", "digest", "sha256:00", "headers", "name", "X",
                              "value_base64", "G1syShs=");
    json_set_bytes(facts, "body", body->data, body->size);
    bool cut = prompt_text_write(out, facts, columns, whole);
    json_decref(facts);
    return cut;
}

START_TEST(any_body_stays_behind_the_margin)
{
    static const char *const pieces[] = {
        "\n",       "\r",        "\x1b[2J", "\xc2\x9b", "\xe2\x80\xae", "\x80", "\xe6\x97\xa5",
        "cordon: ", "         ", "\t",      "\b"};
    unsigned seed = (unsigned)_i;
    struct buffer body = {0}, out = {0};
    for (int i = 0; i < 3000; i++)
        buffer_append_text(&body,
                           pieces[(size_t)rand_r(&seed) % (ARRAY_COUNT(pieces) - 1) + (_i & 1)]);
    size_t columns = 40 + (size_t)_i;
    ck_assert(!render(&out, &body, columns, true));
    ck_assert(text_is_utf8(out.data, out.size));
    for (char *rest = out.data, *line; (line = strsep(&rest, "\n")) && rest;) {
        struct buffer escaped = {0};
        text_escape(&escaped, line, strlen(line));
        ck_assert_str_eq(escaped.data, line);
        ck_assert_uint_lt(strlen(line), columns);
        ck_assert_mem_eq(line, "  ", 2);
        buffer_free(&escaped);
    }
    buffer_free(&body);
    buffer_free(&out);
}
END_TEST

START_TEST(a_long_body_is_cut_only_with_a_mark)
{
    struct buffer body = {0}, brief = {0}, whole = {0};
    for (int i = 0; i < 100; i++)
        buffer_printf(&body, "line %d\n", i);
    ck_assert(render(&brief, &body, 80, false));
    ck_assert_ptr_nonnull(strstr(brief.data, "MORE IS NOT SHOWN"));
    ck_assert_ptr_null(strstr(brief.data, "line 99"));
    ck_assert(!render(&whole, &body, 80, true));
    ck_assert_ptr_nonnull(strstr(strstr(whole.data, "line 99"), "POST https://api.test/a"));
    buffer_free(&body);
    buffer_free(&brief);
    buffer_free(&whole);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, any_body_stays_behind_the_margin, 0, 8);
    tcase_add_test(tests, a_long_body_is_cut_only_with_a_mark);
}

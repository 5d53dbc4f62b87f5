/* What the adviser makes of hints that a hostile guest has sent. */
#include <string.h>

#include "image/advice/editing.h"
#include "image/advice/hints.h"
#include "tests/unit/unit.h"

#define LICENCES "/usr/share/common-licenses"

static const struct {
    const char *line;
    const char *proposed; /* or NULL */
} cases[] = {
    {"file " LICENCES "/GPL", LICENCES "/GPL"},
    {"file " LICENCES "/../common-licenses//./GPL-2", LICENCES "/GPL-2"},
    {"file " LICENCES, LICENCES},
    {"file /usr/../../../proc/version", NULL},
    {"file /usr/..", NULL},
    {"file /usr/share", NULL},
    {"file /etc/shadow", NULL},
    {"file /proc/version", NULL},
    {"file usr/share/common-licenses/GPL", NULL},
    {"file /usr/\x1b[2J/../share/common-licenses/GPL", NULL},
    {"file ", NULL},
    {"", NULL},
};

START_TEST(only_public_system_files_are_proposed)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    CLEANUP(hints_free) struct hints hints = {0};
    buffer_printf(&text, "%s\n%s", cases[_i].line, cases[_i].line);
    hints_read(&hints, &text, true);

    ck_assert_uint_eq(hints.files.count, cases[_i].proposed ? 1 : 0);
    if (cases[_i].proposed)
        ck_assert_str_eq(hints.files.items[0], cases[_i].proposed);
}
END_TEST

START_TEST(a_proposed_text_cannot_add_a_key)
{
    static const char hostile[] = "/usr/a\"\nspawn: true # \\\x7f\xc2\x85\xe2\x80\xa8";
    struct node spec = {.kind = NODE_MAPPING}, again;
    node_add_text(node_list(&spec, "files"), hostile);
    CLEANUP(buffer_free) struct buffer text = {0};
    node_write(&text, &spec);

    struct place where;
    struct error error;
    ck_assert_msg(document_parse(text.data, text.size, &again, &where, &error), "%s", error.text);
    ck_assert_uint_eq(again.count, 2);
    ck_assert_str_eq(node_get(&again, "files")->children[0].text, hostile);
    node_free(&spec);
    node_free(&again);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_public_system_files_are_proposed, 0, ARRAY_COUNT(cases));
    tcase_add_test(tests, a_proposed_text_cannot_add_a_key);
}

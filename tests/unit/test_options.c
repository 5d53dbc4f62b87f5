#include <string.h>

#include "cli/commands.h"
#include "tests/unit/unit.h"

static struct options options;
static struct error error;

static bool parse(const char *const *words)
{
    return command_parse(command_find(words[0]), (char **)words + 1, &options, &error);
}

START_TEST(options_go_on_either_side_and_end_at_the_dashes)
{
    ck_assert(parse((const char *[]){"run", "--env", "A=1=2", "task", "--env=AB=", "--trace", "--",
                                     "--help", "--", NULL}));
    const struct words *env = &options.given[OPTION_ENV];
    ck_assert_str_eq(pairs_find(env->items, env->count, "A"), "A=1=2");
    ck_assert_str_eq(pairs_find(env->items, env->count, "AB"), "AB=");
    ck_assert_ptr_null(pairs_find(env->items, env->count, "B"));
    ck_assert_ptr_nonnull(option_value(&options, OPTION_TRACE));
    ck_assert(options.operands.count == 1 && options.rest.count == 2);
    ck_assert_str_eq(options.rest.items[0], "--help");
    options_free(&options);
}
END_TEST

START_TEST(an_operand_may_look_like_an_option)
{
    ck_assert(parse((const char *[]){"build", "-o", "out", "--", "-spec", NULL}));
    ck_assert_str_eq(options.operands.items[0], "-spec");
    ck_assert_str_eq(option_value(&options, OPTION_OUTPUT), "out");
    options_free(&options);
}
END_TEST

static const struct {
    const char *words[7];
    const char *complaint;
} wrong[] = {
    {{"run"}, "needs a spec"},
    {{"run", "a", "b"}, "go after --"},
    {{"run", "a", "--tra"}, "unknown option --tra"},
    {{"run", "a", "--json"}, "does not take --json"},
    {{"run", "a", "--trace=no"}, "takes no value"},
    {{"run", "a", "--result"}, "needs a value"},
    {{"run", "a", "--result", "--trace"}, "needs a value"},
    {{"run", "a", "--digest="}, "needs a value"},
    {{"run", "a", "--digest", "sha256:12"}, "64 hexadecimal"},
    {{"run", "a", "--result", "b", "--result", "c"}, "given twice"},
    {{"run", "a", "--env", "A"}, "takes NAME=VALUE"},
    {{"run", "a", "--env", "=1"}, "takes NAME=VALUE"},
    {{"run", "a", "--env", "A=1", "--env", "A=2"}, "--env A is given twice"},
    {{"log", "verify", "a", "--head", "0123"}, "64 hexadecimal"},
    {{"diff", "a"}, "OLD NEW"},
};

START_TEST(mistakes_are_named)
{
    ck_assert(!parse(wrong[_i].words));
    ck_assert_msg(strstr(error.text, wrong[_i].complaint), "%s", error.text);
    options_free(&options);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, options_go_on_either_side_and_end_at_the_dashes);
    tcase_add_test(tests, an_operand_may_look_like_an_option);
    tcase_add_loop_test(tests, mistakes_are_named, 0, ARRAY_COUNT(wrong));
}

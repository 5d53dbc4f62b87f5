#include "tests/unit/unit.h"

#include <errno.h>
#include <stdlib.h>

enum {
    HANG_SECONDS = 120
};

int main(void)
{
    TCase *tests = tcase_create("unit");
    tcase_set_timeout(tests, HANG_SECONDS);
    unit_add_tests(tests);

    Suite *suite = suite_create(program_invocation_short_name);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

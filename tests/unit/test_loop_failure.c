/* A loop that cannot poll ends its process. Otherwise it would spin, and miss every deadline. */
#include <sys/resource.h>
#include <unistd.h>

#include "base/error.h"
#include "base/loop.h"
#include "tests/unit/unit.h"

START_TEST(more_watches_than_the_host_allows)
{
    static struct loop loop;
    static struct watch watches[4];
    for (size_t i = 0; i < ARRAY_COUNT(watches); i++)
        loop_watch(&loop, &watches[i], -1, 0, NULL, NULL);

    close(STDERR_FILENO);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){2, 2}), 0);
    loop_turn(&loop);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_exit_test(tests, more_watches_than_the_host_allows, STATUS_REFUSED);
}

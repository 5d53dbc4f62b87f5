#include <fcntl.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/loop.h"
#include "tests/unit/unit.h"

static struct loop loop;
static int reads, deadlines;

static void count(void *watch)
{
    *(((struct watch *)watch)->happened ? &reads : &deadlines) += 1;
}

static void add_always_ready(struct watch *watch, void (*ready)(void *), void *context)
{
    loop_watch(&loop, watch, open("/dev/zero", O_RDONLY), POLLIN, ready, context);
}

START_TEST(a_deadline_fires_once_and_never_early)
{
    uint64_t due = loop_now() + 5 * NS_PER_MS;
    struct watch watch;
    add_always_ready(&watch, count, &watch);
    watch.events = _i ? POLLIN : 0;
    watch.deadline = due;
    while (!deadlines)
        loop_turn(&loop);
    ck_assert_uint_ge(loop_now(), due);
    ck_assert_uint_eq(watch.deadline, 0);
    ck_assert_int_eq(reads > 0, _i);
}
END_TEST

static void remove_and_crowd(void *victim)
{
    static struct watch crowd[100];
    loop_remove(&loop, victim);
    free(victim);
    for (size_t i = 0; i < sizeof crowd / sizeof *crowd; i++) {
        loop_watch(&loop, &crowd[i], -1, 0, count, &crowd[i]);
        crowd[i].deadline = 1;
    }
}

START_TEST(a_callback_may_add_and_remove)
{
    struct watch *victim = malloc(sizeof *victim);
    struct watch first, last;
    add_always_ready(&first, remove_and_crowd, victim);
    add_always_ready(victim, count, victim);
    add_always_ready(&last, count, &last);
    loop_turn(&loop);
    ck_assert(reads == 1 && deadlines == 0);
    first.events = 0;
    loop_turn(&loop);
    ck_assert(reads == 2 && deadlines == 100);
}
END_TEST

static void silence(void *other)
{
    ((struct watch *)other)->events = 0;
}

START_TEST(a_watch_that_was_just_turned_off_is_not_called)
{
    struct watch first, second;
    add_always_ready(&first, silence, &second);
    add_always_ready(&second, count, &second);
    loop_turn(&loop);
    ck_assert_int_eq(reads, 0);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_deadline_fires_once_and_never_early, 0, 2);
    tcase_add_test(tests, a_callback_may_add_and_remove);
    tcase_add_test(tests, a_watch_that_was_just_turned_off_is_not_called);
}

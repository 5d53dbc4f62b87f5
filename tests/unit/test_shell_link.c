/* The C client of cordon:shell, against frames that a hostile shell could send. */
#include <string.h>

#include "clients/c/shell/link.h"
#include "tests/unit/unit.h"

static struct shell_link shell;
static struct shell_event event;

static bool give(struct shell_header header, const void *payload)
{
    shell_receive(&shell, &header, sizeof header);
    if (payload)
        shell_receive(&shell, payload, header.size);
    return shell_next(&shell, &event);
}

static void echo_hello(void)
{
    ck_assert(!give((struct shell_header){SHELL_NONCE_SIZE, 0, SHELL_HELLO, 0, SHELL_VERSION},
                    shell.nonce));
}

static void become_ready(void)
{
    ck_assert(give((struct shell_header){.type = SHELL_READY}, NULL));
    ck_assert_int_eq(shell.state, SHELL_STATE_RUNNING);
}

static uint32_t start_with(enum shell_type request)
{
    shell_link_free(&shell);
    shell_greet(&shell, true);
    echo_hello();
    become_ready();
    return shell_open(&shell, &(struct shell_request){.type = request, .context = &shell});
}

static const struct {
    enum shell_type request;
    struct shell_header header;
    const char *payload;
} faults[] = {
    {SHELL_RUN, {SHELL_PAYLOAD_MAX + 1, 2, SHELL_DATA, SHELL_STDOUT, 0}, NULL},
    {SHELL_RUN, {1, 3, SHELL_DATA, SHELL_STDOUT, 0}, "x"},
    {SHELL_RUN, {1, 2, SHELL_DATA, 3, 0}, "x"},
    {SHELL_READ, {1, 2, SHELL_DATA, SHELL_STDERR, 0}, "x"},
    {SHELL_WRITE, {1, 2, SHELL_DATA, SHELL_STDOUT, 0}, "x"},
    {SHELL_SPACE, {1, 2, SHELL_DATA, SHELL_STDOUT, 0}, "x"},
    {SHELL_LIST, {1, 2, SHELL_ENTRY, 0, 0}, "x"},
    {SHELL_LIST, {36, 2, SHELL_ENTRY, 0, 0}, (char[36]){[35] = 'x'}},
    {SHELL_WATCH, {1, 2, SHELL_CHANGE, 9, 0}, "x"},
    {SHELL_WATCH, {1, 2, SHELL_CHANGE, SHELL_CREATED, 0}, ""},
    {SHELL_RUN, {0, 2, SHELL_TAKEN, 0, 1}, NULL},
    {SHELL_RUN, {0, 2, SHELL_OPENED, 0, 1ULL << 31}, NULL},
    {SHELL_RUN, {0, 2, SHELL_END, 4096, 0}, NULL},
    {SHELL_RUN, {0, 2, SHELL_EOF, 0, 0}, NULL},
    {SHELL_RUN, {0, 0, SHELL_FREEZE, 0, 0}, NULL},
    {SHELL_RUN, {0, 5, SHELL_LISTED, SHELL_RUN, 0}, NULL},
    {SHELL_RUN, {0, 2, SHELL_RUN, 0, 0}, NULL},
};

START_TEST(a_frame_that_breaks_a_rule_breaks_the_link)
{
    for (size_t i = 0; i < ARRAY_COUNT(faults); i++) {
        ck_assert_uint_eq(start_with(faults[i].request), 2);
        ck_assert(!give(faults[i].header, faults[i].payload));
        ck_assert_msg(shell.state == SHELL_STATE_BROKEN, "case %zu", i);
    }
}
END_TEST

START_TEST(a_paused_channel_gives_no_more_than_its_credit)
{
    static const char zeros[SHELL_CREDIT_MAX / 2];
    uint32_t number = start_with(SHELL_READ);
    struct shell_header header = {sizeof zeros, number, SHELL_DATA, SHELL_STDOUT, 0};
    for (int i = 0; i < 5; i++)
        ck_assert(give(header, zeros) && event.context == &shell);

    shell_pause(&shell, number, true);
    ck_assert(give(header, zeros));
    ck_assert(give(header, zeros));
    ck_assert(!give(header, zeros));
    ck_assert_ptr_nonnull(strstr(shell.fault, "credit"));
}
END_TEST

START_TEST(what_is_sent_during_a_checkpoint_waits_for_its_end)
{
    uint32_t number = start_with(SHELL_RUN);
    shell_freeze(&shell);
    ck_assert_uint_eq(shell_write(&shell, number, "typed", 5), 5);
    ck_assert(give((struct shell_header){.type = SHELL_FREEZE}, NULL));
    shell_greet(&shell, false);
    echo_hello();
    ck_assert(!give((struct shell_header){0, number, SHELL_LISTED, SHELL_RUN, 0}, NULL));
    ck_assert_ptr_null(memmem(shell.out.data, shell.out.size, "typed", 5));

    become_ready();
    ck_assert_ptr_nonnull(memmem(shell.out.data, shell.out.size, "typed", 5));
    ck_assert_uint_eq(shell_room(&shell, number), SHELL_WINDOW - 5);
}
END_TEST

START_TEST(a_restored_shell_gives_its_commands_and_nothing_stale)
{
    uint32_t stale = start_with(SHELL_RUN);
    shell_greet(&shell, true);
    ck_assert(!give((struct shell_header){3, stale, SHELL_DATA, SHELL_STDOUT, 0}, "old"));
    echo_hello();
    ck_assert(!give((struct shell_header){0, 7, SHELL_LISTED, SHELL_CONNECT, 0}, NULL));
    ck_assert(give((struct shell_header){11, 9, SHELL_LISTED, SHELL_RUN, 4}, "ash\0nx\0a-c"));
    const char *first = shell_listed_field(&event, SHELL_ARGUMENT, NULL);
    ck_assert_str_eq(first, "sh");
    ck_assert_str_eq(shell_listed_field(&event, SHELL_ARGUMENT, first), "-c");

    become_ready();
    ck_assert_uint_eq(shell_room(&shell, stale) + shell_room(&shell, 7), 0);
    ck_assert_uint_eq(shell_room(&shell, 9), SHELL_WINDOW - 4);
    ck_assert_uint_eq(shell_open(&shell, &(struct shell_request){.type = SHELL_RUN}), 10);
}
END_TEST

START_TEST(a_program_that_never_answers_is_given_up)
{
    static const char zeros[SHELL_PAYLOAD_MAX];
    shell_greet(&shell, true);
    for (size_t sent = 0; sent <= SHELL_STALE_MAX; sent += sizeof zeros) {
        shell_receive(&shell, zeros, sizeof zeros);
        ck_assert(!shell_next(&shell, &event));
        ck_assert_uint_lt(shell.in.size, 2 * sizeof zeros);
    }
    ck_assert_int_eq(shell.state, SHELL_STATE_BROKEN);
}
END_TEST

void unit_add_tests(TCase *tests)
{
    tcase_add_test(tests, a_frame_that_breaks_a_rule_breaks_the_link);
    tcase_add_test(tests, a_paused_channel_gives_no_more_than_its_credit);
    tcase_add_test(tests, what_is_sent_during_a_checkpoint_waits_for_its_end);
    tcase_add_test(tests, a_restored_shell_gives_its_commands_and_nothing_stale);
    tcase_add_test(tests, a_program_that_never_answers_is_given_up);
}

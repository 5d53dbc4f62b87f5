/* What tests/e2e/writes/test_plan_outcomes.py cannot get a real server to say. */
#include "launcher/apply/courier/judge.h"
#include "tests/unit/unit.h"

#define PUSH "/a.git/git-receive-pack"

static const struct example {
    const char *target, *request, *body;
    const char *grpc_status; /* among the headers */
    enum write_outcome outcome;
} examples[] = {
    {PUSH, "push", "000eunpack ok\n0009ok a\n0000", NULL, WRITE_APPLIED},
    {PUSH, "push", "000eunpack ok\n0009ok a\n000dng b no!\n0000", NULL, WRITE_FAILED},
    {PUSH, "push", "000funpack bad\n0000", NULL, WRITE_FAILED},
    {PUSH, "push", "000eunpack ok\n0009ok a\n", NULL, WRITE_UNKNOWN},
    {PUSH, "push", "000c\001000eunp0019\001ack ok\n0009ok a\n00000000", NULL, WRITE_APPLIED},
    {PUSH, "push", "0009\003died", NULL, WRITE_UNKNOWN},
    {PUSH, "push", "", NULL, WRITE_UNKNOWN},
    {PUSH, "0000", "", NULL, WRITE_FAILED}, /* all that version 0.1.0 planned of a large push */
    {"/shop.Orders/Put", "", "", "0", WRITE_APPLIED},
    {"/shop.Orders/Put", "", "", "7", WRITE_FAILED},
    {"/shop.Orders/Put", "", "", "", WRITE_UNKNOWN},
};

START_TEST(a_write_is_applied_only_if_its_protocol_says_so)
{
    const struct example *example = &examples[_i];
    struct head head = {.status = "200"};
    if (example->grpc_status)
        head_add(&head, "Content-Type", "application/grpc+proto");
    if (example->grpc_status && *example->grpc_status)
        head_add(&head, "grpc-status", example->grpc_status);

    const struct answered_write write = {
        .target = example->target,
        .request = {example->request, strlen(example->request)},
        .head = &head,
        .body = {example->body, strlen(example->body)},
        .body_is_whole = true,
    };
    CLEANUP(buffer_free) struct buffer reason = {0};
    ck_assert_int_eq(judge_answer(&write, &reason), example->outcome);
    ck_assert((reason.size == 0) == (example->outcome == WRITE_APPLIED));
}

void unit_add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_write_is_applied_only_if_its_protocol_says_so, 0,
                        ARRAY_COUNT(examples));
}

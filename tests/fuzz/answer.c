/*
 * How `cordon apply` judges a server's answer. An input is a letter for the request (g: a git push,
 * q: GraphQL, j: JSON-RPC), a letter for the answer (z: gzip, e: events), and the answer's body.
 */
#include <string.h>

#include "launcher/apply/courier/judge.h"
#include "tests/fuzz/fuzz.h"

void fuzz_answer(struct input input)
{
    static const char call[] = "{\"jsonrpc\":\"2.0\",\"id\":1}";
    uint8_t request = input_byte(&input), form = input_byte(&input);

    struct head head = {.status = "200"};
    if (form == 'z')
        head_add(&head, "Content-Encoding", "gzip");
    if (form == 'e')
        head_add(&head, "Content-Type", "text/event-stream");

    struct answered_write write = {
        .target = request == 'g' ? "/a/git-receive-pack" : "/a",
        .graphql = request == 'q' ? "/a" : NULL,
        .request = {call, request == 'j' ? strlen(call) : 0},
        .head = &head,
        .body = {input.data ?: "", input.size},
        .body_is_whole = true,
    };
    CLEANUP(buffer_free) struct buffer reason = {0};
    enum write_outcome outcome = judge_answer(&write, &reason);

    REQUIRE(outcome == WRITE_APPLIED || outcome == WRITE_FAILED || outcome == WRITE_UNKNOWN);
    REQUIRE(outcome != WRITE_APPLIED || reason.size == 0);

    /* A protocol that reports in the body has not succeeded without one. */
    write.body.size = 0;
    if (request && strchr("gqj", request))
        REQUIRE(judge_answer(&write, &reason) == WRITE_UNKNOWN);
}

#include "net/broker/judge.h"

#include "net/broker/receive.h"

#define SMALL_BODY_MAX (256 * KIB)

static void ask_rules(struct request *request, struct error *reason)
{
    struct question question = request_question(request);
    request->decision = decide_request(request->connection->route->grant, &question, reason);
}

/* A small body is checked whole first, so that a read which turns out bad is never begun. */
static bool must_hold_body(const struct request *request)
{
    int64_t length = request->head.length;
    return request_writes(request) || (length >= 0 && length <= (int64_t)SMALL_BODY_MAX);
}

bool judge_request(struct request *request)
{
    struct error reason;
    ask_rules(request, &reason);

    if (request->decision.verdict == VERDICT_NEEDS_BODY) {
        if (!receive_whole_body(request))
            return false;
        ask_rules(request, &reason);
    }
    if (request->decision.verdict != VERDICT_READ && request->decision.verdict != VERDICT_WRITE)
        return deny(&request->failure, "%s", reason.text);

    struct question question = request_question(request);
    if (decide_must_search_body(&question, &request->decision)) {
        if (!receive_search_for_override(request))
            return false;
    }
    if (must_hold_body(request))
        return receive_whole_body(request);
    return true;
}

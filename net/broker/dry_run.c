#include "net/broker/dry_run.h"

#include "base/alloc.h"
#include "net/broker/relay.h"
#include "net/broker/send.h"
#include "policy/target.h"

const char *dry_run_refusal(const struct request *request)
{
    struct question question = request_question(request);
    return decide_dry_run(&question, &request->decision);
}

/* The parameter comes first, where no limit on parameters and no bad escape can hide it. */
static char *make_target(const char *target, const char *parameter)
{
    const char *query = target_query(target);
    return xasprintf("%.*s?%s%s%s", (int)strcspn(target, "?"), target, parameter, *query ? "&" : "",
                     query);
}

static void send_and_report(struct request *request, const json_t *order)
{
    CLEANUP(free_text) char *target = make_target(request->head.target, request->decision.dry_run);
    CLEANUP(buffer_free) struct buffer body = {0};
    struct transfer transfer;

    if (!send_request(&transfer, request, target)) {
        launcher_answer(order, NULL, request->failure.reason.text);
        return;
    }
    bool whole = relay_to_buffer(request, &transfer.response, &body);

    int status = (int)strtol(transfer.response.status, NULL, 10);
    send_finish(&transfer, whole);

    json_t *reply = json_pack("{si sb}", "status", status, "truncated", !whole);
    json_set_bytes(reply, "body", body.size ? body.data : "", body.size);
    launcher_answer(order, reply, NULL);
}

void dry_run_perform(struct request *request, const json_t *order)
{
    const char *refusal = request->main->cancelled ? "the write is off" : dry_run_refusal(request);
    if (refusal) {
        json_t *record = request_record(request, "denied");
        json_set_text(record, "reason", refusal);
        request_log(request, LOG_AND_SYNC, "dry_run", record);
        launcher_answer(order, NULL, refusal);
        return;
    }

    json_t *record = request_record(request, "allowed");
    json_set_text(record, "parameter", request->decision.dry_run);
    request_log(request, LOG_AND_SYNC, "dry_run", record);
    send_and_report(request, order);

    /* A dry run's failure is not the write's. */
    if (!request->main->cancelled)
        request->failure = (struct failure){0};
}

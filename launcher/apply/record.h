/*
 * Recording a plan: an approver that approves nothing, and writes each request down instead. The
 * broker shows a write before it adds the grant's secret, so no secret can reach a plan.
 */
#pragma once

#include "launcher/approvals/approvals.h"
#include "launcher/log/log.h"

struct plan_recorder {
    struct task_log *log;

    const char *path; /* NULL until the plan has been started */
    int fd;
    uint64_t size;
    json_int_t count;
    struct sha256 hash;
};

struct approver plan_record_approver(struct plan_recorder *plan);

/* It comes once the log has given the task its id, and before any write. */
bool plan_record_start(struct plan_recorder *plan, const char *path, const struct digest *image,
                       struct error *error);

/* Ends the plan with the task's exit status. It does nothing if none was started. */
bool plan_record_finish(struct plan_recorder *plan, int status, struct error *error);

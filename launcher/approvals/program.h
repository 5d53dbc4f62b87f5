/*
 * A program of the operator's as an approver (docs/approvals.md). It is run once for each question,
 * with the write on its stdin. Only status 0 is a yes.
 */
#pragma once

#include "launcher/approvals/approvals.h"
#include "launcher/log/notices.h"
#include "launcher/task/job.h"

struct approving_program {
    const char *path;
    struct notices *notices;

    struct job job;
};

struct approver program_approver(struct approving_program *program);

/* The control requests that every task serves (docs/control.md), and its clients as approvers. */
#pragma once

#include "launcher/approvals/approvals.h"
#include "launcher/task/control.h"
#include "launcher/task/listeners.h"
#include "launcher/task/load.h"

struct control_ops {
    struct control *control;
    const struct loaded_task *loaded;
    const struct task_log *log;
    const struct task_clock *clock;
    struct broker_link *broker;
    const struct listeners *listeners;
    struct approvals *approvals;
};

struct control_service control_ops_service(struct control_ops *ops);

/* Every client hears of a write, and the first answer stands. */
struct approver control_ops_approver(struct control_ops *ops);

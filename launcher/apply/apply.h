/* `cordon apply`: sending the writes of a plan (docs/approvals.md). */
#pragma once

#include "launcher/task/description.h"

struct apply_description {
    struct task_description task; /* the image that made the plan, and how to reach its grants */
    const char *plan_path;
    const struct digest *plan_digest; /* approves every write of that plan; or NULL */
    struct words resend;              /* the ids of writes to send again */
    struct words drop;                /* and of those to give up */
};

/* Says its own errors, and returns the exit status. */
int apply_plan(const struct apply_description *description);

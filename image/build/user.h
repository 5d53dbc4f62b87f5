/* Who a task runs as, worked out as a container runtime would: see the OCI's config.md. */
#pragma once

#include "image/build/stage.h"

struct user {
    uid_t id;
    gid_t group;
    const char *text; /* for the table (policy/table.h); NULL for plain root */
};

/* Looks up USER[:GROUP,...], each a name or a number, in the stage's /etc/passwd and /etc/group. */
bool user_resolve(struct stage *stage, const char *name, struct user *user, struct error *error);

/*
 * What a task runs and may do: its image's table, narrowed by the operator's description. A
 * description can only take away. Whatever it names that the table lacks is refused.
 */
#pragma once

#include "launcher/task/description.h"
#include "launcher/task/life.h"

struct loaded_task {
    struct image image;
    struct buffer encoded; /* the table as the image has it, for helpers */
    struct table table;

    struct limits limits;   /* the table's, lowered */
    uint64_t without;       /* the set of grants that are left out */
    uint64_t networked;     /* the set of network grants, less those */
    struct words args, env; /* as the program gets them */
};

/* Finds or builds the image, and opens it. If the fault is the program's, it ends the task so. */
bool load_image(struct loaded_task *loaded, const struct task_description *description,
                struct life *life, struct error *error);

/* Reads the image's table, and holds the description to it. */
bool load_table(struct loaded_task *loaded, const struct task_description *description,
                struct error *error);

void loaded_leave_out(struct loaded_task *loaded, const struct grant *grant);

static inline bool loaded_has_network_grant(const struct loaded_task *loaded,
                                            const struct grant *grant)
{
    return (loaded->networked & grant_bit(&loaded->table, grant)) != 0;
}

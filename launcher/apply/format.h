/*
 * A plan: the writes that a task proposed, as JSON Lines (docs/approvals.md). The first line names
 * the task and its image, and the last says how the task ended.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/macros.h"

#define PLAN_VERSION    1
#define PLAN_SIZE_MAX   (256 * MIB)
#define PLAN_WRITES_MAX 10000 /* ids ascend, from 1 to at most this */
#define PLAN_TASK_SIZE  32    /* hexadecimal digits */

/* A task's id becomes the name of a file, so nothing else may pass for one. */
static inline bool plan_is_task_id(const char *text)
{
    return text && strlen(text) == PLAN_TASK_SIZE &&
           strspn(text, "0123456789abcdef") == PLAN_TASK_SIZE;
}

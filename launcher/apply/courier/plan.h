/* Reads a plan (launcher/apply/format.h), which anyone may have written. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/sha256.h"
#include "launcher/apply/format.h"

struct plan {
    struct digest image;
    char task[PLAN_TASK_SIZE + 1];
    json_int_t exit;
    json_t *writes; /* their ids ascend, and every member that a write has is there */
};

/* On failure there is nothing to free. */
bool plan_parse(const char *text, size_t size, struct plan *plan, struct error *error);
void plan_free(struct plan *plan);

static inline json_int_t plan_write_id(const json_t *write)
{
    return json_integer_value(json_object_get(write, "id"));
}

/* The list of a vm's jobs (call.h). All of this needs the vm's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/json.h"

struct job {
    uint32_t channel;
    uint32_t pid; /* 0 until it has started */
    bool takes_input;
    char *note;
    struct job *next;
};

/* Whether the notes would stay within their bound with this one. */
bool jobs_have_room(const struct job *jobs, const char *note);
void jobs_add(struct job **jobs, uint32_t channel, const char *note);
struct job *jobs_find(struct job *jobs, uint32_t channel);
void jobs_remove(struct job **jobs, uint32_t channel);
json_t *jobs_describe(const struct job *jobs);

#include "clients/serve/sandbox/jobs.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

#define NOTES_MAX (4 * MIB)

bool jobs_have_room(const struct job *jobs, const char *note)
{
    size_t size = strlen(note);
    for (const struct job *job = jobs; job; job = job->next)
        size += strlen(job->note);
    return size <= NOTES_MAX;
}

void jobs_add(struct job **jobs, uint32_t channel, const char *note)
{
    while (*jobs)
        jobs = &(*jobs)->next;

    *jobs = xcalloc(1, sizeof **jobs);
    **jobs = (struct job){.channel = channel, .takes_input = true, .note = xstrdup(note)};
}

struct job *jobs_find(struct job *jobs, uint32_t channel)
{
    while (jobs && jobs->channel != channel)
        jobs = jobs->next;
    return jobs;
}

void jobs_remove(struct job **jobs, uint32_t channel)
{
    while (*jobs && (*jobs)->channel != channel)
        jobs = &(*jobs)->next;

    struct job *job = *jobs;
    if (job) {
        *jobs = job->next;
        free(job->note);
        free(job);
    }
}

json_t *jobs_describe(const struct job *jobs)
{
    json_t *list = json_array();
    for (const struct job *job = jobs; job; job = job->next) {
        struct error ignored;
        json_t *note = job->pid ? json_parse_object(job->note, strlen(job->note), &ignored) : NULL;
        if (!note)
            continue;
        json_array_append_new(list, json_pack("{sI sI sb so}", "channel", (json_int_t)job->channel,
                                              "pid", (json_int_t)job->pid, "input",
                                              job->takes_input, "note", note));
    }
    return list;
}

/* Where a run's time went, phase by phase (docs/commands.md, "Timings"). */
#pragma once

#include <jansson.h>

#include "vmm/monitor.h"

struct timings {
    json_t *phases;            /* microseconds by name; NULL unless they were asked for */
    uint64_t begun, last_mark; /* on loop_now's clock */
};

void timings_begin(struct timings *timings, bool wanted);

/* Ends the launcher's phase of this name, and starts the next. */
void timings_mark(struct timings *timings, const char *phase);

/* Prints the phases of both processes, and returns them as a new object; or NULL if unwanted. */
json_t *timings_report(const struct timings *timings, const uint64_t marks[MONITOR_MARKS]);

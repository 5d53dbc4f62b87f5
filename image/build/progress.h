/* One line on a terminal that shows a long build at work. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    uint64_t due_ns; /* of the next line; 0 if there will be none */
    uint64_t report_due_ns;
    bool shown;
};

void progress_start(struct progress *progress);
/* Shows "WHAT: DONE UNIT", if stderr is a terminal and it is time to. */
void progress_show(struct progress *progress, const char *what, uint64_t done, const char *unit);
/* The same for a wait on the network. With no terminal, it says a line every few seconds. */
void progress_report(struct progress *progress, const char *what, uint64_t done, const char *unit);
/* Erases the line. Call it before anything else is printed. */
void progress_clear(struct progress *progress);

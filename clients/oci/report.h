/* Messages for the caller, in the log file and the format that it names. */
#pragma once

#include <stdbool.h>

struct report {
    const char *path; /* or NULL */
    bool as_json;
};

/* containerd shows its user the last message whose level is "error". */
void report_log(const struct report *report, const char *level, const char *text);

struct report_time {
    char text[32];
};

/* The present, as in RFC 3339. */
struct report_time report_now(void);

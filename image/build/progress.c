#include "image/build/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"

#define INTERVAL_NS        (200 * NS_PER_MS)
#define REPORT_INTERVAL_NS (5 * NS_PER_SECOND)
#define ERASE_LINE         "\r\033[K"

void progress_start(struct progress *progress)
{
    *progress = (struct progress){.report_due_ns = clock_ns(CLOCK_MONOTONIC) + REPORT_INTERVAL_NS};
    if (isatty(STDERR_FILENO))
        progress->due_ns = clock_ns(CLOCK_MONOTONIC) + INTERVAL_NS;
}

void progress_show(struct progress *progress, const char *what, uint64_t done, const char *unit)
{
    if (progress->due_ns == 0 || clock_ns(CLOCK_MONOTONIC) < progress->due_ns)
        return;
    fprintf(stderr, ERASE_LINE "cordon: %s: %lu %s", what, done, unit);
    progress->shown = true;
    progress->due_ns = clock_ns(CLOCK_MONOTONIC) + INTERVAL_NS;
}

void progress_report(struct progress *progress, const char *what, uint64_t done, const char *unit)
{
    if (progress->due_ns != 0) {
        progress_show(progress, what, done, unit);
    } else if (clock_ns(CLOCK_MONOTONIC) >= progress->report_due_ns) {
        say("%s: %lu %s", what, done, unit);
        progress->report_due_ns = clock_ns(CLOCK_MONOTONIC) + REPORT_INTERVAL_NS;
    }
}

void progress_clear(struct progress *progress)
{
    if (progress->shown)
        fputs(ERASE_LINE, stderr);
    progress->shown = false;
}

/* Claim 3. The sources are not installed, so this judges the counts that the build made. */
#include <stdlib.h>
#include <string.h>

#include "check/claims.h"
#include "check/embedded.h"

#define UNIT " lines of code"

static enum verdict compare_count(struct lab *lab, const struct attempt *attempt,
                                  struct buffer *evidence)
{
    (void)lab;
    const char *line = strstr(embedded_tcb, attempt->what);
    char *unit = NULL;
    unsigned long lines = line ? strtoul(line + strlen(attempt->what), &unit, 10) : 0;
    if (lines == 0 || strncmp(unit, UNIT, strlen(UNIT)) != 0) {
        buffer_append_text(evidence, "the build recorded no count");
        return VERDICT_BROKEN;
    }
    buffer_printf(evidence, "%lu lines of code when this was built; the budget is %s", lines,
                  attempt->expected);
    return holds_if(lines <= strtoul(attempt->expected, NULL, 10));
}

static const struct attempt attempts[] = {
    {"monitor-size", "Count the monitor", compare_count, "The monitor: ", "8000"},
    {"total-size", "Count all host code that runs with a task", compare_count,
     "All host code that runs with a task: ", "30000"},
};

const struct claim claim_size = {"The trusted code is small", attempts, ARRAY_COUNT(attempts)};

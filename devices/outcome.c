#include "devices/outcome.h"

#include <stdarg.h>
#include <stdio.h>

void outcome_end(struct outcome *outcome, enum outcome_kind kind, uint32_t code)
{
    if (outcome->kind != OUTCOME_RUNNING)
        return;

    outcome->kind = kind;
    outcome->code = code;
}

void outcome_explain(struct outcome *outcome, enum outcome_kind kind, const char *format, ...)
{
    if (outcome->kind != OUTCOME_RUNNING)
        return;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->reason, sizeof outcome->reason, format, arguments);
    va_end(arguments);

    outcome_end(outcome, kind, 0);
}

#include "net/broker/failure.h"

#include <stdio.h>

void failure_set(struct failure *failure, enum failure_kind kind, const char *limit,
                 const char *format, ...)
{
    if (failure->kind != FAILURE_NONE)
        return;
    failure->kind = kind;
    failure->limit = limit;

    va_list arguments;
    va_start(arguments, format);
    vsnprintf(failure->reason.text, sizeof failure->reason.text, format, arguments);
    va_end(arguments);
}

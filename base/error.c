#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

void error_set(struct error *error, bool with_errno, const char *format, ...)
{
    int cause = errno;
    struct error fresh;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);
    size_t used = strlen(fresh.text);
    if (with_errno)
        snprintf(fresh.text + used, sizeof fresh.text - used, ": %s", strerror(cause));
    *error = fresh;
    errno = cause;
}

bool say_with(bool (*put)(int fd, const void *bytes, size_t size), const char *format, ...)
{
    CLEANUP(buffer_free) struct buffer message = {0}, line = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);
    buffer_append_text(&line, "cordon: ");
    text_escape(&line, message.data, message.size);
    buffer_append_text(&line, "\n");
    return put(STDERR_FILENO, line.data, line.size);
}

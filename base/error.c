#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

#define PREFIX "cordon: "

void error_set(struct error *error, bool with_errno, const char *format, ...)
{
    int cause = errno;

    /* It is written elsewhere first, since an argument may be the old text. */
    struct error fresh;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fresh.text, sizeof fresh.text, format, arguments);
    va_end(arguments);

    if (with_errno) {
        size_t used = strlen(fresh.text);
        snprintf(fresh.text + used, sizeof fresh.text - used, ": %s", strerror(cause));
    }

    *error = fresh;
    errno = cause;
}

bool say_with(bool (*put)(int fd, const void *bytes, size_t size), const char *format, ...)
{
    CLEANUP(buffer_free) struct buffer message = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&message, format, arguments);
    va_end(arguments);

    /* One write, so that another process's line cannot land in the middle. */
    CLEANUP(buffer_free) struct buffer line = {0};
    buffer_append_text(&line, PREFIX);
    text_escape(&line, message.data, message.size);
    buffer_append_text(&line, "\n");
    return put(STDERR_FILENO, line.data, line.size);
}

void end_process(const char *reason)
{
    char line[256];
    snprintf(line, sizeof line, PREFIX "%s\n", reason);
    write_all(STDERR_FILENO, line, strlen(line));
    _exit(STATUS_REFUSED);
}

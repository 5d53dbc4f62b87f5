#include "cli/print.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/io.h"

int print_and_free(struct buffer *text, int status)
{
    if (!write_all(STDOUT_FILENO, text->data, text->size)) {
        say("cannot write to stdout: %s", strerror(errno));
        status = STATUS_REFUSED;
    }
    buffer_free(text);
    return status;
}

#include "cli/print.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int print_and_free(struct buffer *text, int status)
{
    if (!write_all(STDOUT_FILENO, text->data, text->size)) {
        say("cannot write to stdout: %s", strerror(errno));
        status = STATUS_REFUSED;
    }
    buffer_free(text);
    return status;
}

int print_digest(const struct digest *digest)
{
    struct buffer line = {0};
    buffer_printf(&line, "%s\n", digest_format(digest).text);
    return print_and_free(&line, EXIT_SUCCESS);
}

int print_refusal(const struct error *reason)
{
    say("%s", reason->text);
    return STATUS_REFUSED;
}

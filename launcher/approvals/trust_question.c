#include "launcher/approvals/trust_question.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "launcher/approvals/approvals.h"
#include "policy/review/describe.h"

/* Shows the text, and waits for a line. True only if that is a yes. */
static bool confirm(const struct buffer *text)
{
    CLEANUP(close_fd) int fd = prompt_open();
    int answer = fd >= 0 && prompt_put(fd, text) ? 0 : 'n';
    while (!answer && poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1) > 0)
        answer = prompt_read(fd);
    return answer == 'y';
}

int trust_question_main(char **arguments)
{
    struct buffer text = {0};
    struct table table;
    struct error error = {"cannot read the table"};
    if (!arguments[0] || !arguments[1] || !read_to_end(STDIN_FILENO, &text, TABLE_SIZE_MAX) ||
        !table_decode(text.data, text.size, &table, &error)) {
        say("%s", error.text);
        return EXIT_FAILURE;
    }
    buffer_free(&text);
    buffer_append_text(&text, "cordon: this task asks for the network:\n");
    uint64_t asked = strtoull(arguments[1], NULL, 16);
    for (size_t i = 0; i < table.grant_count; i++)
        if (asked >> i & 1)
            describe_grant(&text, &table, &table.grants[i]);
    buffer_printf(&text, "cordon: --digest %s would skip this question.\ncordon: allow it? [y/N] ",
                  arguments[0]);
    bool allowed = confirm(&text);
    buffer_free(&text);
    table_free(&table);
    return allowed ? EXIT_SUCCESS : EXIT_FAILURE;
}

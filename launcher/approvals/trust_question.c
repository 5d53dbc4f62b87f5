#include "launcher/approvals/trust_question.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "launcher/approvals/question.h"
#include "policy/review/describe.h"

/* Shows the question, and waits for a line. True only if that is a yes. */
static bool confirm(const struct buffer *question)
{
    CLEANUP(close_fd) int terminal = question_open_terminal();
    if (terminal < 0 || !question_put(terminal, question))
        return false;

    enum question_answer answer = ANSWER_NOT_YET;
    while (answer == ANSWER_NOT_YET) {
        struct pollfd line = {.fd = terminal, .events = POLLIN};
        if (poll(&line, 1, -1) <= 0)
            return false;
        answer = question_read_answer(terminal);
    }
    return answer == ANSWER_YES;
}

static bool read_table(struct table *table, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!read_to_end(STDIN_FILENO, &text, TABLE_SIZE_MAX))
        return fail_errno(error, "cannot read the table");
    return table_decode(text.data, text.size, table, error);
}

int trust_question_main(char **arguments)
{
    if (!arguments[0] || !arguments[1]) {
        say("the question about trust needs a digest and a set of grants");
        return EXIT_FAILURE;
    }
    const char *digest = arguments[0];
    uint64_t asked = strtoull(arguments[1], NULL, 16);

    struct table table;
    struct error error;
    if (!read_table(&table, &error)) {
        say("%s", error.text);
        return EXIT_FAILURE;
    }

    CLEANUP(buffer_free) struct buffer question = {0};
    buffer_append_text(&question, "cordon: this task asks for the network:\n");
    for (size_t i = 0; i < table.grant_count; i++)
        if (asked & grant_bit(&table, &table.grants[i]))
            describe_grant(&question, &table, &table.grants[i]);
    buffer_printf(&question, "cordon: --digest %s would skip this question.\n", digest);
    buffer_append_text(&question, "cordon: allow it? [y/N] ");
    table_free(&table);

    return confirm(&question) ? EXIT_SUCCESS : EXIT_FAILURE;
}

#include "launcher/approvals/trust.h"

#include <poll.h>

#include "launcher/approvals/question.h"
#include "policy/review/describe.h"

/* Shows the question, and waits for a line. True only if that is a yes. */
static bool confirm(const struct buffer *question)
{
    CLEANUP(close_fd) int terminal = question_open_terminal();
    if (terminal < 0)
        return false;
    if (!question_put(terminal, question))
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

/* The words are those of `inspect`, for the very table that will be enforced. */
static bool ask(const struct loaded_task *loaded, const char *digest)
{
    const struct table *table = &loaded->table;
    CLEANUP(buffer_free) struct buffer question = {0};

    buffer_append_text(&question, "cordon: this task asks for the network:\n");
    for (size_t i = 0; i < table->grant_count; i++) {
        if (loaded_has_network_grant(loaded, &table->grants[i]))
            describe_grant(&question, table, &table->grants[i]);
    }
    buffer_printf(&question, "cordon: --digest %s would skip this question.\n", digest);
    buffer_append_text(&question, "cordon: allow it? [y/N] ");

    return confirm(&question);
}

bool trust_check(const struct loaded_task *loaded, bool allowed, struct error *error)
{
    /* Guard: operators-word */
    if (!loaded->networked || allowed)
        return true;

    struct digest_text digest = digest_format(&loaded->image.digest);
    if (!question_is_possible())
        return fail(error,
                    "this task has network grants, and there is no terminal to ask on. Review them "
                    "with `cordon inspect`, then give --digest %s, or else --trust",
                    digest.text);

    if (!ask(loaded, digest.text))
        return fail(error, "the network grants were not allowed");
    return true;
}

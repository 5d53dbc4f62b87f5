#include "launcher/approvals/trust.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "launcher/approvals/question.h"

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

    /* The words that describe a grant are not in this program: see trust_question.h. */
    CLEANUP(free_text) char *grants = xasprintf("%" PRIx64, loaded->networked);
    CLEANUP(close_fd) int table = memory_file("table", loaded->encoded.data, loaded->encoded.size);
    const char *argv[] = {"cordon-build", TRUST_QUESTION_COMMAND, digest.text, grants, NULL};
    return builder_run(argv, table, -1, "the network grants were not allowed", error);
}

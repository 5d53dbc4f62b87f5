/* The operator's word on network grants: a spec cannot authorise itself. */
#include "cli/describe.h"
#include "cli/task/task.h"

bool task_check_trust(struct task *task)
{
    const struct options *options = task->options;
    if (!task_has_network(task) || option_value(options, OPTION_TRUST) ||
        option_value(options, OPTION_DIGEST))
        return true;
    struct digest_text digest = digest_format(&task->image.digest);
    if (!prompt_is_possible())
        return fail(&task->error,
                    "this task has network grants, and there is no terminal to ask on. Review them "
                    "with `cordon inspect`, then give --digest %s, or else --trust",
                    digest.text);

    struct buffer text = {0};
    buffer_append_text(&text, "cordon: this task asks for the network:\n");
    for (size_t i = 0; i < task->table.grant_count; i++)
        if (task_has_network_grant(task, &task->table.grants[i]))
            describe_grant(&text, &task->table, &task->table.grants[i]);
    buffer_printf(&text, "cordon: --digest %s would skip this question.\ncordon: allow it? [y/N] ",
                  digest.text);
    bool allowed = prompt_confirm(&text);
    buffer_free(&text);
    return allowed || fail(&task->error, "the network grants were not allowed");
}

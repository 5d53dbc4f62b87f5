/* The operator's word on network grants: a spec cannot authorise itself. */
#include <stdlib.h>
#include <unistd.h>

#include "cli/task/task.h"
#include "cli/trust_question.h"

static bool ask_operator(struct task *task, const char *digest)
{
    const char *argv[3 + TABLE_GRANTS_MAX + 1] = {"cordon-build", TRUST_QUESTION_COMMAND, digest};
    for (size_t i = 0, count = 3; i < task->table.grant_count; i++)
        if (task->without & grant_bit(&task->table, &task->table.grants[i]))
            argv[count++] = task->table.grants[i].name;
    char *path = process_find_helper(argv[0], &task->error);
    int table = task_table_file(task);
    struct spawn spawn = {path, argv, (int[]){table, -1, STDERR_FILENO}, 3, NULL};
    struct process question;
    bool asked = path && table >= 0 && process_spawn(&question, &spawn, &task->error);
    close(table);
    free(path);
    return asked && (process_wait(&question) == 0 ||
                     fail(&task->error, "the network grants were not allowed"));
}

bool task_check_trust(struct task *task)
{
    if (!task_has_network(task) || option_value(task->options, OPTION_TRUST) ||
        option_value(task->options, OPTION_DIGEST))
        return true;
    struct digest_text digest = digest_format(&task->image.digest);
    if (prompt_is_possible())
        return ask_operator(task, digest.text);
    return fail(&task->error,
                "this task has network grants, and there is no terminal to ask on. Review them "
                "with `cordon inspect`, then give --digest %s, or else --trust",
                digest.text);
}

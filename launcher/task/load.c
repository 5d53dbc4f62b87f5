/* Opening a task's image, and holding the command line to it: options bind and narrow its table. */
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "image/cache/builder.h"
#include "launcher/task/task.h"
#include "vmm/backend.h"

static bool check_backend(struct task *task)
{
    return !option_value(task->options, OPTION_REQUIRE_HARDWARE) ||
           backend_is_hardware(backend_name()) ||
           fail(&task->error,
                "--require-hardware: this host's KVM backend is %s, not VT-x or SVM; "
                "`cordon doctor` says more",
                backend_name());
}

static bool open_image(struct task *task)
{
    const char *path = task->options->operands.count ? task->options->operands.items[0] : NULL;
    int status = STATUS_REFUSED;
    if (builder_open_image(path, task->options, &task->image, &status, &task->error))
        return true;
    if (status == STATUS_MISSING || status == STATUS_CANNOT_RUN)
        task_end(task, (struct ending){status == STATUS_MISSING ? "missing" : "cannot_run", status,
                                       NULL, task->error});
    return path && access(path, F_OK) != 0 && job_check_program(path, &(struct error){0}) &&
           fail(&task->error, "%s; a program goes after --, as in `cordon run -- %s`",
                task->error.text, path);
}

static bool narrow_table(struct task *task)
{
    const struct words *limits = &task->options->given[OPTION_LIMIT];
    task->limits = task->table.limits;
    for (size_t i = 0; i < limits->count; i++)
        if (!limits_lower(&task->limits, limits->items[i], &task->error))
            return false;
    const struct words *names = &task->options->given[OPTION_WITHOUT];
    for (size_t i = 0; i < names->count; i++) {
        const struct grant *grant = table_grant(&task->table, names->items[i]);
        if (!grant)
            return fail(&task->error, "--without %s: there is no such grant; see `cordon inspect`",
                        names->items[i]);
        task->without |= grant_bit(&task->table, grant);
    }
    for (size_t i = 0; i < task->table.grant_count; i++)
        if (grant_is_network(&task->table.grants[i]))
            task->networked |= 1ULL << i & ~task->without;
    return true;
}

static bool make_environment(struct task *task)
{
    const struct table *table = &task->table;
    const struct words *given = &task->options->given[OPTION_ENV];
    for (size_t i = 0; i < table->env.count; i++)
        if (!pairs_find(given->items, given->count, table->env.items[i]))
            words_add(&task->env, table->env.items[i]);
    for (size_t i = 0; i < given->count; i++) {
        const char *pair = given->items[i];
        int length = (int)strcspn(pair, "=");
        if (!pairs_find(table->params.items, table->params.count, pair))
            return fail(&task->error,
                        "--env %.*s: the spec does not allow it; add `params: [%.*s]`", length,
                        pair, length, pair);
        words_add(&task->env, pair);
    }
    return true;
}

bool task_load(struct task *task)
{
    const struct options *options = task->options;
    if (!check_backend(task) || !open_image(task) || !result_lap(task, "image") ||
        !image_read_section(&task->image, IMAGE_TABLE, &task->encoded, &task->error) ||
        !table_decode(task->encoded.data, task->encoded.size, &task->table, &task->error))
        return false;
    words_add(&task->args, task->table.program);
    for (size_t i = 0; i < task->table.args.count; i++)
        words_add(&task->args, task->table.args.items[i]);
    for (size_t i = options->operands.count ? 0 : 1; i < options->rest.count; i++)
        words_add(&task->args, options->rest.items[i]);
    return narrow_table(task) && make_environment(task) && result_lap(task, "options");
}

/* A spec cannot authorise itself. */
bool task_check_trust(struct task *task)
{
    if (!task->networked || option_value(task->options, OPTION_TRUST) ||
        option_value(task->options, OPTION_DIGEST))
        return true;
    struct digest_text digest = digest_format(&task->image.digest);
    if (!prompt_is_possible())
        return fail(&task->error,
                    "this task has network grants, and there is no terminal to ask on. Review them "
                    "with `cordon inspect`, then give --digest %s, or else --trust",
                    digest.text);
    CLEANUP(free_text) char *networked = xasprintf("%lx", task->networked);
    const char *argv[] = {"cordon-build", TRUST_QUESTION_COMMAND, digest.text, networked, NULL};
    CLEANUP(close_fd) int table = memory_file("table", task->encoded.data, task->encoded.size);
    return builder_run(argv, table, -1, "the network grants were not allowed", &task->error);
}

bool task_check_own_file(struct task *task, const char *path)
{
    if (!path || !task->files.count)
        return true;
    CLEANUP(free_text) char *copy = xstrdup(path);
    CLEANUP(free_text) char *place = realpath(path, NULL) ?: realpath(dirname(copy), NULL);
    for (size_t i = 0; place && i < task->files.count; i++) {
        const struct file_grant *file = &task->files.grants[i];
        if (file->grant->writable && path_is_within(place, file->host_path))
            return fail(&task->error, "%s lies in the binding of %s, which the task can write",
                        path, file->grant->name);
    }
    return true;
}

static bool is_file(const char *path, const struct stat *file)
{
    struct stat other;
    return path && stat(path, &other) == 0 && other.st_dev == file->st_dev &&
           other.st_ino == file->st_ino;
}

bool task_check_spare(struct task *task, enum option option)
{
    static const enum option files[] = {OPTION_RESULT, OPTION_RECEIPT, OPTION_LOG,
                                        OPTION_PLAN,   OPTION_FROM,    OPTION_APPROVER};
    const char *path = option_value(task->options, option);
    struct stat file;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return true;
    bool needed = false;
    for (size_t i = 0; i < task->options->operands.count; i++)
        needed |= is_file(task->options->operands.items[i], &file);
    for (size_t i = 0; i < ARRAY_COUNT(files); i++)
        needed |= files[i] != option && is_file(option_value(task->options, files[i]), &file);
    return !needed ||
           fail(&task->error, "%s would be overwritten, and this command also uses it", path);
}

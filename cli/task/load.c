/* Opening a task's image, and applying the options that bind or narrow its table. */
#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/status.h"
#include "cli/builder.h"
#include "cli/task/task.h"
#include "policy/quantity.h"
#include "vmm/backend.h"

static bool check_backend(struct task *task)
{
    if (!option_value(task->options, OPTION_REQUIRE_HARDWARE))
        return true;
    const char *backend = backend_name();
    return backend_is_hardware(backend) ||
           fail(&task->error,
                "--require-hardware: this host's KVM backend is %s, not VT-x or SVM; "
                "`cordon doctor` says more",
                backend);
}

static bool is_host_program(const char *name)
{
    char magic[SELFMAG];
    int fd = open(name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return job_check_program(name, &(struct error){0});
    bool is_elf = pread_exactly(fd, magic, SELFMAG, 0) && memcmp(magic, ELFMAG, SELFMAG) == 0;
    close(fd);
    return is_elf;
}

static bool open_image(struct task *task)
{
    const struct options *options = task->options;
    const char *path = options->operands.count ? options->operands.items[0] : NULL;
    int status = builder_open_image(path, options, &task->image, &task->error);
    if (status == STATUS_MISSING || status == STATUS_CANNOT_RUN) {
        enum ended_by by = status == STATUS_MISSING ? ENDED_BY_MISSING : ENDED_BY_CANNOT_RUN;
        task_end(task, (struct ending){by, status, NULL, task->error});
    }
    if (status == STATUS_REFUSED && path && is_host_program(path))
        return fail(&task->error, "%s; a program goes after --, as in `cordon run -- %s`",
                    task->error.text, path);
    return status == 0;
}

static bool read_table(struct task *task)
{
    struct buffer text = {0};
    struct table table;
    bool valid = image_read_section(&task->image, IMAGE_TABLE, &text, &task->error) &&
                 table_decode(text.data, text.size, &table, &task->error);
    buffer_free(&text);
    if (valid)
        task->table = table;
    return valid;
}

static bool lower_limits(struct task *task)
{
    task->limits = task->table.limits;
    const struct words *given = &task->options->given[OPTION_LIMIT];
    for (size_t i = 0; i < given->count; i++)
        if (!limits_lower(&task->limits, given->items[i], &task->error))
            return false;
    return true;
}

static bool leave_out_grants(struct task *task)
{
    const struct words *names = &task->options->given[OPTION_WITHOUT];
    for (size_t i = 0; i < names->count; i++) {
        const struct grant *grant = table_grant(&task->table, names->items[i]);
        if (!grant)
            return fail(&task->error, "--without %s: there is no such grant; see `cordon inspect`",
                        names->items[i]);
        task->without |= grant_bit(&task->table, grant);
    }
    return true;
}

/* Whether the list has this name, alone or as NAME=VALUE. `pair` is NAME=VALUE. */
static bool has_name(const char *const *list, size_t count, const char *pair)
{
    size_t length = strcspn(pair, "=");
    for (size_t i = 0; i < count; i++)
        if (strcspn(list[i], "=") == length && memcmp(list[i], pair, length) == 0)
            return true;
    return false;
}

static bool make_environment(struct task *task)
{
    const struct table *table = &task->table;
    const struct words *given = &task->options->given[OPTION_ENV];
    for (size_t i = 0; i < table->env.count; i++)
        if (!has_name(given->items, given->count, table->env.items[i]))
            words_add(&task->env, table->env.items[i]);
    for (size_t i = 0; i < given->count; i++) {
        const char *pair = given->items[i];
        int length = (int)strcspn(pair, "=");
        if (!has_name(table->params.items, table->params.count, pair))
            return fail(&task->error,
                        "--env %.*s: the spec does not allow it; add `params: [%.*s]`", length,
                        pair, length, pair);
        words_add(&task->env, pair);
    }
    return true;
}

static void make_arguments(struct task *task)
{
    const struct options *options = task->options;
    words_add(&task->args, task->table.program);
    for (size_t i = 0; i < task->table.args.count; i++)
        words_add(&task->args, task->table.args.items[i]);
    for (size_t i = options->operands.count ? 0 : 1; i < options->rest.count; i++)
        words_add(&task->args, options->rest.items[i]);
}

bool task_has_network_grant(const struct task *task, const struct grant *grant)
{
    return grant_is_network(grant) && !(task->without & grant_bit(&task->table, grant));
}

bool task_has_network(const struct task *task)
{
    for (size_t i = 0; i < task->table.grant_count; i++)
        if (task_has_network_grant(task, &task->table.grants[i]))
            return true;
    return false;
}

int task_table_file(struct task *task)
{
    struct buffer text = {0};
    table_encode(&task->table, &text);
    int file = memfd_create("table", MFD_CLOEXEC);
    if (file < 0 || !pwrite_all(file, text.data, text.size, 0)) {
        error_set(&task->error, true, "cannot pass the table on");
        close(file);
        file = -1;
    }
    buffer_free(&text);
    return file;
}

bool task_load(struct task *task)
{
    if (!check_backend(task) || !open_image(task) || !read_table(task))
        return false;
    make_arguments(task);
    return lower_limits(task) && leave_out_grants(task) && make_environment(task);
}

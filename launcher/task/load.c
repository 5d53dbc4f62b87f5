#include "launcher/task/load.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "launcher/steps/file.h"
#include "launcher/task/job.h"
#include "vmm/backend.h"

/* For `cordon run ls`, where the operator has left out the dashes. */
static bool looks_like_program(const char *path)
{
    struct error unused;
    return path && access(path, F_OK) != 0 && job_check_program(path, &unused);
}

/* The digest is only a hint at which image to open. The checkpoint is checked against that later.
 */
static bool peek_at_checkpoint(const char *path, struct digest *image, struct error *error)
{
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot open the checkpoint %s", path);

    struct checkpoint_header header;
    if (!checkpoint_read_header(fd, &header))
        return fail(error, "cannot resume %s: it is not a checkpoint", path);
    *image = header.image;
    return true;
}

bool load_image(struct loaded_task *loaded, const struct task_description *description,
                struct life *life, struct error *error)
{
    if (description->requires_hardware && !backend_is_hardware(backend_name()))
        return fail(error,
                    "--require-hardware: this host's KVM backend is %s, not VT-x or SVM; "
                    "`cordon doctor` says more",
                    backend_name());

    struct image_request request = description->image;
    struct digest saved_from;
    const char *checkpoint = description->start.checkpoint;
    if (checkpoint) {
        if (!peek_at_checkpoint(checkpoint, &saved_from, error))
            return false;
        request.earlier = &saved_from;
    }

    int status = STATUS_REFUSED;
    if (builder_open_image(&request, &loaded->image, &status, error))
        return true;

    if (status == STATUS_MISSING || status == STATUS_CANNOT_RUN) {
        enum ended_by by = status == STATUS_MISSING ? ENDED_BY_MISSING : ENDED_BY_CANNOT_RUN;
        life_end(life, (struct ending){.by = by, .status = status, .message = *error});
    }

    const char *path = description->image.path;
    if (looks_like_program(path))
        return fail(error, "%s; a program goes after --, as in `cordon run -- %s`", error->text,
                    path);
    return false;
}

static bool lower_limits(struct loaded_task *loaded, const struct words *assignments,
                         struct error *error)
{
    loaded->limits = loaded->table.limits;
    for (size_t i = 0; i < assignments->count; i++)
        if (!limits_lower(&loaded->limits, assignments->items[i], error))
            return false;
    return true;
}

void loaded_leave_out(struct loaded_task *loaded, const struct grant *grant)
{
    loaded->without |= grant_bit(&loaded->table, grant);
    loaded->networked &= ~loaded->without;
}

static bool choose_grants(struct loaded_task *loaded, const struct words *without,
                          struct error *error)
{
    const struct table *table = &loaded->table;
    for (size_t i = 0; i < table->grant_count; i++)
        if (grant_is_network(&table->grants[i]))
            loaded->networked |= grant_bit(table, &table->grants[i]);

    for (size_t i = 0; i < without->count; i++) {
        const struct grant *grant = table_grant(table, without->items[i]);
        if (!grant)
            return fail(error, "--without %s: there is no such grant; see `cordon inspect`",
                        without->items[i]);
        loaded_leave_out(loaded, grant);
    }
    return true;
}

/* The program gets the table's variables and the parameters that it allows, and none of ours. */
static bool make_environment(struct loaded_task *loaded, const struct words *given,
                             struct error *error)
{
    const struct table *table = &loaded->table;

    /* Guard: empty-environment */
    for (size_t i = 0; i < table->env.count; i++)
        if (!pairs_find(given->items, given->count, table->env.items[i]))
            words_add(&loaded->env, table->env.items[i]);

    for (size_t i = 0; i < given->count; i++) {
        const char *pair = given->items[i];
        int length = (int)strcspn(pair, "=");
        /* Guard: params */
        if (!pairs_find(table->params.items, table->params.count, pair))
            return fail(error, "--env %.*s: the spec does not allow it; add `params: [%.*s]`",
                        length, pair, length, pair);
        words_add(&loaded->env, pair);
    }
    return true;
}

bool load_table(struct loaded_task *loaded, const struct task_description *description,
                struct error *error)
{
    if (!image_read_section(&loaded->image, IMAGE_TABLE, &loaded->encoded, error))
        return false;
    if (!table_decode(loaded->encoded.data, loaded->encoded.size, &loaded->table, error))
        return false;

    const struct table *table = &loaded->table;
    words_add(&loaded->args, table->program);
    words_add_all(&loaded->args, table->args.items, table->args.count);
    words_add_all(&loaded->args, description->args.items, description->args.count);

    if (!lower_limits(loaded, &description->limits, error))
        return false;
    if (!choose_grants(loaded, &description->without, error))
        return false;
    return make_environment(loaded, &description->env, error);
}

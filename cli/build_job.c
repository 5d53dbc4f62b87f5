#include "cli/build_job.h"

#include <fcntl.h>

#include "image/build/lock.h"

static bool read_recipe(struct recipe *recipe, const char *spec, struct error *error)
{
    CLEANUP(close_fd) int fd = open(spec, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return fail_errno(error, "cannot open %s", spec);
    if (image_has_magic(fd))
        return fail(error, "%s is an image, not a spec", spec);
    return recipe_read(recipe, spec, fd, error);
}

/* With --image, the operand is not a spec but the program, and may be "". */
static bool make_recipe(struct recipe *recipe, const char *operand, const struct options *options,
                        struct error *error)
{
    const char *container = option_value(options, OPTION_IMAGE);
    if (container)
        return recipe_of_container(recipe, container, operand, error);
    return read_recipe(recipe, operand, error);
}

bool build_job_run(struct build_job *job, const char *spec, const struct options *options,
                   const char *folder, struct error *error)
{
    const struct words *sources = &options->given[OPTION_SOURCE];
    job->recipe.may_pull = option_is_given(options, OPTION_PULL);
    if (!make_recipe(&job->recipe, spec, options, error))
        return false;
    if (!recipe_add_sources(&job->recipe, sources->items, sources->count, error))
        return false;

    job->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (job->folder < 0 || !draft_open(&job->draft, job->folder, 0666, error))
        return fail_errno(error, "cannot write in %s", folder);

    if (build_image(&job->recipe, job->draft.fd, job->folder, &job->built, error) != 0)
        return false;
    job->lock = lock_of_image(&job->built.image, error);
    return job->lock != NULL;
}

void build_job_free(struct build_job *job)
{
    json_decref(job->lock);
    built_free(&job->built);
    draft_close(&job->draft);
    close_fd(&job->folder);
    recipe_free(&job->recipe);
}

/* `cordon build`: an image and its lock file, from a spec. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/json.h"
#include "cli/build_job.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "image/build/lock.h"
#include "image/build/reuse.h"
#include "image/build/scratch.h"

static bool check_lock(const struct build_job *job, const char *path, struct error *error)
{
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return fail(error, "there is no %s: build once without --locked to make it", path);

    CLEANUP(buffer_free) struct buffer text = {0};
    if (fd < 0 || !read_to_end(fd, &text, LOCK_SIZE_MAX))
        return fail_errno(error, "cannot read %s", path);

    json_auto_t *locked = lock_parse(&text);
    if (!locked)
        return fail(error, "%s is not a lock file: restore it, or build without --locked", path);
    return lock_check(locked, &job->built.image, path, error);
}

/* A failure is only a warning, so that a spec in a read-only folder can still be built. */
static void write_lock(const struct build_job *job, const char *path)
{
    CLEANUP(free_text) char *json = json_dumps(job->lock, JSON_INDENT(2));
    CLEANUP(buffer_free) struct buffer text = {0};
    buffer_printf(&text, "%s\n", json);

    CLEANUP(close_fd) int folder = open(job->recipe.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct error error;
    if (!draft_write_file(folder, path_name(path), 0666, text.data, text.size, &error))
        say("warning: %s was not written: %s", path, error.text);
}

static bool check_output(const char *spec, const char *output, struct error *error)
{
    if (!output)
        return fail(error, "build needs -o IMAGE; see `cordon build --help`");

    struct stat old, source;
    if (stat(output, &old) != 0) {
        if (!*path_name(output))
            return fail(error, "-o takes the name of a file, not \"%s\"", output);
        return true;
    }

    if (stat(spec, &source) == 0 && is_same_file(source, old))
        return fail(error, "-o %s would replace the spec", output);
    if (!S_ISREG(old.st_mode))
        return fail(error, "-o %s is not a regular file", output);
    return true;
}

static bool build(struct build_job *job, const struct options *options, struct error *error)
{
    const char *spec = options->operands.count > 0 ? options->operands.items[0] : "";
    const char *output = option_value(options, OPTION_OUTPUT);
    bool locked = option_is_given(options, OPTION_LOCKED);
    bool has_spec = !option_is_given(options, OPTION_IMAGE);
    if (locked && !has_spec)
        return fail(error, "--locked needs a spec; `cordon init --image` prints one");
    if (!check_output(spec, output, error))
        return false;

    CLEANUP(free_text) char *place = xstrdup(output);
    if (!build_job_run(job, spec, options, dirname(place), error))
        return false;

    /* The image gets its name only once it is known to be the one that the lock file stands for. */
    CLEANUP(free_text) char *lock = xasprintf("%s" LOCK_SUFFIX, spec);
    if (locked && !check_lock(job, lock, error))
        return false;
    if (!draft_commit(&job->draft, path_name(output), error))
        return false;

    if (has_spec && !locked && !recipe_is_stream(spec))
        write_lock(job, lock);
    if (job->built.has_root_key)
        reuse_offer_copy(&job->built.root_key, &job->built.image);
    return true;
}

int command_build(const struct options *options)
{
    CLEANUP(build_job_free) struct build_job job = BUILD_JOB_EMPTY;
    struct error error;
    if (!build(&job, options, &error))
        return print_refusal(&error);
    return print_digest(&job.built.image.digest);
}

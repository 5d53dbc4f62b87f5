/* The commands that make an image or hold one against its spec: build and verify. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "cli/commands.h"
#include "image/build/build.h"
#include "image/build/scratch.h"
#include "image/build/seal.h"
#include "image/build/sources.h"
#include "policy/table.h"

#define LOCK_SIZE_MAX (2 * IMAGE_SOURCES_MAX) /* the source list, indented */

/* One build into a file that has no name yet. */
struct job {
    struct pool pool;
    struct recipe recipe;
    int folder;
    struct draft draft;
    struct built built;
    json_t *lock;
    struct error error;
};

static void job_free(struct job *job)
{
    json_decref(job->lock);
    buffer_free(&job->built.stamps);
    draft_close(&job->draft);
    if (job->folder >= 0)
        close(job->folder);
    recipe_free(&job->recipe);
    pool_free(&job->pool);
}

static bool read_recipe(struct job *job, const char *spec, const struct options *options)
{
    const struct words *sources = &options->given[OPTION_SOURCE];
    int fd = open(spec, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return fail_errno(&job->error, "cannot open %s", spec);
    bool ok = image_has_magic(fd) ? fail(&job->error, "%s is an image, not a spec", spec)
                                  : recipe_read(&job->recipe, spec, fd, &job->error);
    close(fd);
    return ok && recipe_add_sources(&job->recipe, sources->items, sources->count, &job->error);
}

static bool run_job(struct job *job, const char *spec, const char *folder,
                    const struct options *options)
{
    if (!read_recipe(job, spec, options))
        return false;
    job->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (job->folder < 0 || !draft_open(&job->draft, job->folder, 0666, &job->error))
        return fail_errno(&job->error, "cannot write in %s", folder);
    return build_image(&job->recipe, job->draft.fd, job->folder, &job->built, &job->error) == 0 &&
           (job->lock = lock_of_image(&job->built.image, &job->error));
}

static int finish(struct job *job, bool ok, const struct digest *digest)
{
    if (ok && (puts(digest_format(digest).text) < 0 || fflush(stdout) != 0))
        ok = fail_errno(&job->error, "cannot write to stdout");
    if (!ok)
        say("%s", job->error.text);
    job_free(job);
    return ok ? EXIT_SUCCESS : STATUS_REFUSED;
}

static bool check_lock(struct job *job, const char *path)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return fail(&job->error, "there is no %s: build once without --locked to make it", path);
    if (fd < 0)
        return fail_errno(&job->error, "cannot read %s", path);
    struct buffer text = {0};
    json_t *locked = NULL;
    if (!read_to_end(fd, &text, LOCK_SIZE_MAX))
        error_set(&job->error, true, "cannot read %s", path);
    else if (!(locked = json_parse_object(text.data, text.size, &job->error)))
        error_set(&job->error, false, "%s is not a lock file: %s", path, job->error.text);
    bool ok = locked && (lock_compare(locked, job->lock, path) ||
                         fail(&job->error, "nothing was built: to accept these changes, build "
                                           "without --locked"));
    json_decref(locked);
    buffer_free(&text);
    close(fd);
    return ok;
}

/* A spec in a read-only folder can still be built. */
static void write_lock(struct job *job, const char *path)
{
    const char *json = pool_keep(&job->pool, json_dumps(job->lock, JSON_INDENT(2)));
    const char *text = pool_printf(&job->pool, "%s\n", json);
    int folder = open(job->recipe.folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!draft_write_file(folder, path_name(path), 0666, text, strlen(text), &job->error))
        say("warning: %s was not written: %s", path, job->error.text);
    close(folder);
}

static bool check_output(const char *spec, const char *output, struct error *error)
{
    struct stat old, source;
    if (!output)
        return fail(error, "build needs -o IMAGE; see `cordon build --help`");
    if (stat(output, &old) != 0)
        return *path_name(output) || fail(error, "-o takes the name of a file, not \"%s\"", output);
    if (stat(spec, &source) == 0 && source.st_dev == old.st_dev && source.st_ino == old.st_ino)
        return fail(error, "-o %s would replace the spec", output);
    return S_ISREG(old.st_mode) || fail(error, "-o %s is not a regular file", output);
}

int command_build(const struct options *options)
{
    const char *spec = options->operands.items[0], *output = option_value(options, OPTION_OUTPUT);
    bool locked = option_value(options, OPTION_LOCKED);
    struct job job = {.folder = -1, .draft.fd = -1};
    const char *lock = pool_printf(&job.pool, "%s" BUILD_LOCK_SUFFIX, spec);
    bool ok = check_output(spec, output, &job.error) &&
              run_job(&job, spec, dirname(pool_printf(&job.pool, "%s", output)), options) &&
              (!locked || check_lock(&job, lock)) &&
              draft_commit(&job.draft, path_name(output), &job.error);
    if (ok && !locked && !recipe_is_stream(spec))
        write_lock(&job, lock);
    return finish(&job, ok, &job.built.image.digest);
}

static bool check_rebuild(struct job *job, const struct image *image, const struct options *options)
{
    const char *spec = option_value(options, OPTION_SPEC), *scratch = getenv("TMPDIR");
    if (!run_job(job, spec, scratch && *scratch ? scratch : "/tmp", options))
        return false;
    if (digest_equal(&image->digest, &job->built.image.digest))
        return true;
    json_t *claimed = lock_of_image(image, &job->error);
    if (claimed)
        lock_compare(claimed, job->lock, "the image");
    json_decref(claimed);
    return fail(&job->error, "%s builds to %s, and the image is %s", spec,
                digest_format(&job->built.image.digest).text, digest_format(&image->digest).text);
}

static bool check_image(int fd, const struct options *options, struct image *image,
                        struct error *error)
{
    struct progress progress;
    progress_start(&progress);
    bool ok = image_open(image, fd, option_digest(options, OPTION_DIGEST), error) &&
              seal_verify(image, &progress, error);
    progress_clear(&progress);

    struct buffer text = {0};
    struct table table;
    ok = ok && image_read_section(image, IMAGE_TABLE, &text, error) &&
         table_decode(text.data, text.size, &table, error);
    if (ok)
        table_free(&table);
    buffer_free(&text);
    return ok || fail(error, "%s: %s", options->operands.items[0], error->text);
}

int command_verify(const struct options *options)
{
    const char *path = options->operands.items[0];
    struct job job = {.folder = -1, .draft.fd = -1};
    struct image image = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    bool ok = (fd >= 0 || fail_errno(&job.error, "cannot open %s", path)) &&
              check_image(fd, options, &image, &job.error) &&
              (!option_value(options, OPTION_SPEC) || check_rebuild(&job, &image, options));
    if (fd >= 0)
        close(fd);
    return finish(&job, ok, &image.digest);
}

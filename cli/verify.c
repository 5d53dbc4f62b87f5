/* `cordon verify`: checking every byte of an image, and holding it against its spec. */
#include <fcntl.h>

#include "cli/build_job.h"
#include "cli/commands.h"
#include "cli/print.h"
#include "image/build/lock.h"
#include "image/build/scratch.h"
#include "image/build/seal.h"
#include "policy/table.h"

static bool check_image(struct image *image, int fd, const struct digest *expected,
                        struct error *error)
{
    if (!image_open(image, fd, expected, error))
        return false;

    struct progress progress;
    progress_start(&progress);
    bool intact = seal_verify(image, &progress, error);
    progress_clear(&progress);
    if (!intact)
        return false;

    CLEANUP(buffer_free) struct buffer text = {0};
    struct table table;
    if (!image_read_section(image, IMAGE_TABLE, &text, error))
        return false;
    if (!table_decode(text.data, text.size, &table, error))
        return false;
    table_free(&table);
    return true;
}

static bool check_rebuild(const struct image *image, const char *spec,
                          const struct options *options, struct error *error)
{
    CLEANUP(build_job_free) struct build_job job = BUILD_JOB_EMPTY;
    if (!build_job_run(&job, spec, options, scratch_path(), error))
        return false;

    const struct digest *rebuilt = &job.built.image.digest;
    if (digest_equal(&image->digest, rebuilt))
        return true;

    /* This names each source that differs, on stderr. */
    json_auto_t *claimed = lock_of_image(image, error);
    if (claimed)
        lock_explain(claimed, job.lock, "the image");
    return fail(error, "%s builds to %s, and the image is %s", spec, digest_format(rebuilt).text,
                digest_format(&image->digest).text);
}

static bool verify(struct image *image, const struct options *options, struct error *error)
{
    const char *path = options->operands.items[0];
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return fail_errno(error, "cannot open %s", path);
    if (!check_image(image, fd, option_digest(options, OPTION_DIGEST), error))
        return fail(error, "%s: %s", path, error->text);

    const char *spec = option_value(options, OPTION_SPEC);
    if (!spec)
        return true;
    return check_rebuild(image, spec, options, error);
}

int command_verify(const struct options *options)
{
    struct image image = {0};
    struct error error;
    if (!verify(&image, options, &error))
        return print_refusal(&error);
    return print_digest(&image.digest);
}

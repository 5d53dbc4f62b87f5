/*
 * A build stages the base, then `files`, then the program, then the libraries that those need, and
 * only then writes anything. So what a spec lists always wins over what would be found for it.
 *
 * The spec is a stranger's. It reaches the host's files only through image/build/host.h, and
 * nothing that it names is executed.
 */
#include "image/build/build.h"

#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "base/process.h"
#include "image/build/contents.h"
#include "image/build/lending.h"
#include "image/build/lock.h"
#include "image/build/reuse.h"
#include "image/build/scratch.h"
#include "image/build/seal.h"
#include "image/build/starter.h"
#include "image/build/steps.h"

/* Reads a grant's `ca`. */
static bool read_table_file(void *context, const char *path, struct buffer *out,
                            struct error *error)
{
    struct build *build = context;
    size_t start = out->size;
    if (!host_read(&build->stage.host, build_host_path(build, path), TABLE_SIZE_MAX, out, error))
        return false;

    stage_add_read_source(&build->stage, SOURCE_CA, path, out->data + start, out->size - start);
    return true;
}

static int read_spec(struct build *build)
{
    const struct recipe *recipe = build->recipe;
    struct starter starter = {.host = &build->stage.host, .folder = recipe->folder};
    const struct buffer *text = &recipe->text;
    const char *name = recipe->name;
    int status = 0;

    if (recipe->kind != RECIPE_SPEC) {
        status = starter_make(&starter, recipe, build->error);
        text = &starter.text;
        name = "the starter spec";
    }
    if (status == 0 && !spec_parse(name, text->data, text->size, &build->spec, build->error))
        status = STATUS_REFUSED;

    buffer_free(&starter.text);
    build->folder = starter.folder;
    build->program = build->spec.program.path;
    return status;
}

static void allow_sources(struct build *build)
{
    const struct recipe *recipe = build->recipe;
    struct stage *stage = &build->stage;
    for (size_t i = 0; i < recipe->source_count; i++)
        list_add(&stage->host.allowed, recipe->sources[i]);

    /* A bare program's spec is cordon's own work, and names only what the program needs. */
    if (recipe->kind == RECIPE_PROGRAM)
        list_add(&stage->host.allowed, build->folder);

    if (recipe->kind == RECIPE_SPEC) {
        const char *lock = pool_printf(&stage->pool, "%s" LOCK_SUFFIX, path_name(recipe->name));
        stage->lock_path = build_host_path(build, lock);
        lending_decide(&stage->host, build->folder);
    }
}

/* Another builder may build another image, so it is an input like any other. NULL if replaced. */
static const struct stamp *stamp_builder(struct stage *stage)
{
    char *path = pool_keep(&stage->pool, realpath(process_self(), NULL));
    const struct host_file *file = path ? host_resolve(&stage->host, path, NULL) : NULL;

    CLEANUP(close_fd) int fd = open(process_self(), O_PATH | O_CLOEXEC);
    if (file && stamp_matches_fd(&file->stamp, fd))
        return &file->stamp;

    stage->host.unsettled = true;
    return NULL;
}

static bool read_custom_kernel(struct build *build, struct buffer *kernel)
{
    const char *name = build->spec.kernel.path;
    const char *path = build_host_path(build, name);
    if (!host_read(&build->stage.host, path, IMAGE_KERNEL_MAX, kernel, build->error))
        return false;
    if (kernel->size < SELFMAG || memcmp(kernel->data, ELFMAG, SELFMAG) != 0)
        return fail(build->error, "the kernel %s is not an ELF file", name);

    stage_add_read_source(&build->stage, SOURCE_KERNEL, name, kernel->data, kernel->size);
    return true;
}

static bool read_kernel(struct build *build, struct buffer *kernel)
{
    struct stage *stage = &build->stage;
    if (build->spec.kernel.path) {
        if (!read_custom_kernel(build, kernel))
            return build_blame(build, &build->spec.kernel);
        return true;
    }

    char *path = pool_keep(&stage->pool, process_find_helper(BUILD_KERNEL_NAME, build->error));
    if (!path)
        return false;
    if (!host_read_own(&stage->host, path, IMAGE_KERNEL_MAX, kernel, build->error))
        return false;

    stage_add_read_source(stage, SOURCE_KERNEL, SOURCE_BUILT_IN, kernel->data, kernel->size);
    return true;
}

static bool write_root(struct stage *stage, struct built *built, struct error *error)
{
    struct image *image = &built->image;
    struct image donor;
    if (built->has_root_key && reuse_find(&built->root_key, &donor)) {
        CLEANUP(close_fd) int fd = donor.fd;
        return seal_copy_root(image, &donor, error);
    }

    struct erofs_writer writer = {.fd = image->fd, .offset = image->offsets[IMAGE_ROOT]};
    if (!contents_write(stage, &writer, error))
        return false;
    return seal_hash_root(image, writer.size, &stage->progress, error);
}

static bool write_image(struct build *build, int fd, struct buffer sections[IMAGE_ROOT],
                        struct built *built)
{
    struct stage *stage = &build->stage;
    const struct stamp *builder = stamp_builder(stage);
    if (builder)
        built->has_root_key = reuse_key(build, builder, &built->root_key);

    if (!read_kernel(build, &sections[IMAGE_KERNEL]))
        return false;
    table_encode(&build->table, &sections[IMAGE_TABLE]);

    /* The source list comes before the root, but its digests are learnt as that is written. */
    sources_encode(&stage->sources, &sections[IMAGE_SOURCES]);
    if (!seal_begin(&built->image, fd, sections, build->error))
        return false;
    if (!write_root(stage, built, build->error))
        return false;

    buffer_free(&sections[IMAGE_SOURCES]);
    sources_encode(&stage->sources, &sections[IMAGE_SOURCES]);
    return seal_finish(&built->image, sections, build->error);
}

static int stage_everything(struct build *build, int scratch)
{
    int status = read_spec(build);
    if (status != 0)
        return status;
    allow_sources(build);

    if (!build_add_base(build, scratch))
        return STATUS_REFUSED;
    if (!build_add_files(build))
        return STATUS_REFUSED;
    if (!build_find_user(build))
        return STATUS_REFUSED;

    status = build_add_program(build);
    if (status != 0)
        return status;
    return build_add_folders(build) ? 0 : STATUS_REFUSED;
}

int build_image(const struct recipe *recipe, int fd, int scratch, struct built *built,
                struct error *error)
{
    *built = (struct built){0};
    int spool = draft_open_scratch(scratch, error);
    if (spool < 0)
        return STATUS_REFUSED;

    struct build build = {.recipe = recipe, .error = error};
    build.resolved = (struct spec_resolved){.read_file = read_table_file, .context = &build};
    stage_init(&build.stage, spool);
    struct buffer sections[IMAGE_ROOT] = {0};

    int status = stage_everything(&build, scratch);
    if (status == 0 && !write_image(&build, fd, sections, built))
        status = STATUS_REFUSED;
    if (status == 0 && !build.stage.host.unsettled)
        built->stamp_count = host_write_stamps(&build.stage.host, &built->stamps);

    for (size_t i = 0; i < IMAGE_ROOT; i++)
        buffer_free(&sections[i]);
    stage_free(&build.stage);
    table_free(&build.table);
    spec_free(&build.spec);
    return status;
}

void built_free(struct built *built)
{
    buffer_free(&built->stamps);
}

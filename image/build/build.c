/*
 * A build stages the base, then `files`, then the program, then the libraries that those need, and
 * only then writes anything. So what a spec lists always wins over what would be found for it.
 */
#include "image/build/build.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/process.h"
#include "image/base/base.h"
#include "image/build/apps.h"
#include "image/build/contents.h"
#include "image/build/lending.h"
#include "image/build/libraries.h"
#include "image/build/program.h"
#include "image/build/scratch.h"
#include "image/build/seal.h"
#include "image/build/starter.h"
#include "policy/apps.h"
#include "policy/spec.h"

struct build {
    const struct recipe *recipe;
    const char *folder; /* the spec's */
    struct spec spec;
    struct stage stage;
    struct spec_resolved resolved;
    struct table table;
    bool has_table;
    struct buffer sections[IMAGE_ROOT];
    struct error *error;
};

static const char *host_path(struct build *build, const char *path)
{
    return path_join(&build->stage.pool, build->folder, path);
}

static void add_lone_source(struct stage *stage, const char *kind, const char *name,
                            const void *bytes, size_t size)
{
    struct digest *digest = pool_new(&stage->pool, sizeof *digest);
    *digest = sha256_of(bytes, size);
    stage_add_source(stage, kind, name)->digest = digest;
}

static bool read_table_file(void *context, const char *path, struct buffer *out,
                            struct error *error)
{
    struct build *build = context;
    size_t start = out->size;
    if (!host_read(&build->stage.host, host_path(build, path), TABLE_SIZE_MAX, out, error))
        return false;
    add_lone_source(&build->stage, "ca", path, out->data + start, out->size - start);
    return true;
}

static bool make_table(struct build *build, const char *program)
{
    if (build->has_table)
        table_free(&build->table);
    build->resolved.program = program;
    build->has_table = spec_make_table(&build->spec, &build->resolved, &build->table, build->error);
    if (!build->has_table)
        return false;

    /* The shell exists to start processes. */
    if (strcmp(program, APP_SHELL_PATH) == 0) {
        build->table.spawn = true;
        json_object_set_new(build->table.json, "spawn", json_true());
    }
    return true;
}

static const char *task_variable(const struct build *build, const char *name)
{
    size_t length = strlen(name);
    for (const char **item = build->table.env.items; *item; item++)
        if (strncmp(*item, name, length) == 0 && (*item)[length] == '=')
            return *item + length + 1;
    return NULL;
}

static void allow_sources(struct build *build)
{
    const struct recipe *recipe = build->recipe;
    struct stage *stage = &build->stage;

    /* A bare program's spec is cordon's own work, and names only what the program needs to start.
     */
    if (recipe->name)
        lending_decide(&stage->host, build->folder);
    else
        list_add(&stage->host.allowed, build->folder);

    for (size_t i = 0; i < recipe->source_count; i++)
        list_add(&stage->host.allowed, recipe->sources[i]);
    if (recipe->name)
        stage->lock_path = host_path(
            build, pool_printf(&stage->pool, "%s" BUILD_LOCK_SUFFIX, path_name(recipe->name)));
}

/* Another builder may build another image, so the builder is an input like any other. */
static void stamp_builder(struct stage *stage)
{
    char *path = pool_keep(&stage->pool, realpath(process_self(), NULL));
    const struct host_file *file = path ? host_resolve(&stage->host, path, NULL) : NULL;
    int fd = open(process_self(), O_PATH | O_CLOEXEC);
    if (!file || !stamp_matches_fd(&file->stamp, fd))
        stage->host.unsettled = true;
    if (fd >= 0)
        close(fd);
}

static bool add_base(struct build *build, int scratch, const char **program)
{
    const struct spec_path *where = &build->spec.base;
    struct base_defaults base;
    if (!where->path)
        return true;
    if (!base_add(&build->stage, host_path(build, where->path), where->path, scratch, &base,
                  build->error))
        return spec_blame(&build->spec, where, build->error);
    build->resolved.env = base.env;
    build->resolved.workdir = base.workdir;
    if (*program)
        return true;

    build->resolved.entry_args = base.entrypoint;
    build->resolved.args = base.command;
    struct strings *first =
        base.entrypoint.count ? &build->resolved.entry_args : &build->resolved.args;
    if (first->count == 0) {
        error_set(build->error, false, "the base has no entry point: add `program` to the spec");
        return spec_blame(&build->spec, where, build->error);
    }
    *program = *first->items++;
    first->count--;
    return true;
}

static bool add_app_file(struct build *build, const struct spec_file *file)
{
    const char *name = file->from.path;
    if (strcmp(file->to + 1, name) != 0)
        error_set(build->error, false, "%s has a fixed place, and takes no `to`", name);
    else if (app_add(&build->stage, name, build->error))
        return true;
    return spec_blame(&build->spec, &file->from, build->error);
}

static bool add_file(struct build *build, const struct spec_file *file)
{
    if (app_is_named(file->from.path))
        return add_app_file(build, file);

    struct stage *stage = &build->stage;
    const char *name = file->from.path, *from = host_path(build, name), *to = file->to;
    const struct host_file *found = host_resolve(&stage->host, from, NULL);
    if (file->to_folder && found && !S_ISDIR(found->stamp.mode))
        to = path_join(&stage->pool, to, path_name(name));
    bool stays = name[0] == '/' && strcmp(path_normal(&stage->pool, name), to) == 0;
    return stage_copy(stage, from, stays ? NULL : to, "file", name, build->error) ||
           spec_blame(&build->spec, &file->from, build->error);
}

/* Where the host has merged /bin and its kin into /usr, a file answers to both paths. */
static bool add_merged_links(struct stage *stage, struct error *error)
{
    static const char *const names[] = {"bin", "sbin", "lib", "lib64"};
    for (size_t i = 0; !stage->has_base && i < ARRAY_COUNT(names); i++) {
        const char *link = path_join(&stage->pool, "/", names[i]);
        const char *merged = path_join(&stage->pool, "/usr", names[i]);
        if (tree_find(stage->tree.root, names[i]) || !stage_find(stage, merged, NULL))
            continue;
        const struct host_file *file = host_resolve(&stage->host, link, NULL);
        if (file && strcmp(file->path, merged) == 0 &&
            !stage_add_link(stage, link, merged + 1, error))
            return false;
    }
    return true;
}

/* The shell's arguments are a program for it to start, which is found as a task's own would be. */
static int add_resident(struct build *build)
{
    const struct table *table = &build->table;
    if (strcmp(table->program, APP_SHELL_PATH) != 0 || table->args.count == 0)
        return 0;

    struct program resident = {table->args.items[0], build->folder, table->workdir,
                               task_variable(build, "PATH"), NULL};
    int status = program_add(&build->stage, &resident, build->error);
    if (status != 0)
        spec_blame(&build->spec, &build->spec.program, build->error);
    return status;
}

static int add_program(struct build *build, const char *name)
{
    /* Guard: shell-only-if-named */
    if (app_is_named(name))
        name = app_add(&build->stage, name, build->error);
    if (!name) {
        spec_blame(&build->spec, &build->spec.program, build->error);
        return STATUS_MISSING;
    }

    /* A first table gives the PATH and workdir, which the program's path may depend on. */
    if (!make_table(build, "/program") || !add_merged_links(&build->stage, build->error))
        return STATUS_REFUSED;
    struct program program = {name, build->folder, build->table.workdir,
                              task_variable(build, "PATH"), NULL};
    int status = program_add(&build->stage, &program, build->error);
    if (status != 0 && build->recipe->name)
        spec_blame(&build->spec,
                   build->spec.program.path ? &build->spec.program : &build->spec.base,
                   build->error);
    if (status != 0)
        return status;
    if (!make_table(build, program.path))
        return STATUS_REFUSED;
    status = add_resident(build);
    if (status != 0)
        return status;
    return libraries_add(&build->stage, task_variable(build, "LD_LIBRARY_PATH"), build->error)
               ? 0
               : STATUS_CANNOT_RUN;
}

static bool add_kernel(struct build *build)
{
    struct stage *stage = &build->stage;
    struct buffer *kernel = &build->sections[IMAGE_KERNEL];
    const char *name = build->spec.kernel.path;
    if (name) {
        if (!host_read(&stage->host, host_path(build, name), IMAGE_KERNEL_MAX, kernel,
                       build->error) ||
            ((kernel->size < SELFMAG || memcmp(kernel->data, ELFMAG, SELFMAG) != 0) &&
             !fail(build->error, "the kernel %s is not an ELF file", name)))
            return spec_blame(&build->spec, &build->spec.kernel, build->error);
    } else {
        char *path = pool_keep(&stage->pool, process_find_helper(BUILD_KERNEL_NAME, build->error));
        if (!path || !host_read_own(&stage->host, path, IMAGE_KERNEL_MAX, kernel, build->error))
            return false;
    }
    add_lone_source(stage, "kernel", name ? name : "built-in", kernel->data, kernel->size);
    return true;
}

static bool write_image(struct build *build, int fd, struct image *image)
{
    struct stage *stage = &build->stage;
    struct buffer *sources = &build->sections[IMAGE_SOURCES];
    table_encode(&build->table, &build->sections[IMAGE_TABLE]);
    sources_encode(&stage->sources, sources); /* for its size: the digests are not known yet */
    if (!seal_begin(image, fd, build->sections, build->error))
        return false;
    struct erofs_writer writer = {.fd = fd, .offset = image->offsets[IMAGE_ROOT]};
    if (!contents_write(stage, &writer, build->error))
        return false;
    buffer_free(sources);
    sources_encode(&stage->sources, sources);
    return seal_finish(image, build->sections, writer.size, &stage->progress, build->error);
}

static int read_spec(struct build *build)
{
    const struct recipe *recipe = build->recipe;
    struct starter starter = {&build->stage.host, .folder = recipe->folder};
    int status = recipe->name ? 0 : starter_make(&starter, recipe, build->error);
    const struct buffer *text = recipe->name ? &recipe->text : &starter.text;
    build->folder = starter.folder;
    if (status == 0 && !spec_parse(recipe->name ?: "the starter spec", text->data, text->size,
                                   &build->spec, build->error))
        status = STATUS_REFUSED;
    buffer_free(&starter.text);
    return status;
}

static int run_steps(struct build *build, int fd, int scratch, struct image *image)
{
    const char *program = build->spec.program.path;
    allow_sources(build);
    stamp_builder(&build->stage);
    if (!add_base(build, scratch, &program))
        return STATUS_REFUSED;
    for (size_t i = 0; i < build->spec.file_count; i++)
        if (!add_file(build, &build->spec.files[i]))
            return STATUS_REFUSED;
    int status = add_program(build, program);
    if (status != 0)
        return status;
    if (!stage_add_folder(&build->stage, build->table.workdir, build->error)) {
        error_set(build->error, false, "workdir: %s", build->error->text);
        return STATUS_REFUSED;
    }
    bool ok = add_merged_links(&build->stage, build->error) && add_kernel(build) &&
              write_image(build, fd, image);
    return ok ? 0 : STATUS_REFUSED;
}

int build_image(const struct recipe *recipe, int fd, int scratch, struct built *built,
                struct error *error)
{
    *built = (struct built){0};
    struct build build = {.recipe = recipe, .error = error};
    build.resolved = (struct spec_resolved){.read_file = read_table_file, .context = &build};
    int status = STATUS_REFUSED;
    int spool = draft_open_scratch(scratch, error);
    if (spool >= 0) {
        stage_init(&build.stage, spool);
        status = read_spec(&build);
        if (status == 0)
            status = run_steps(&build, fd, scratch, &built->image);
        if (status == 0 && !build.stage.host.unsettled)
            built->stamp_count = host_write_stamps(&build.stage.host, &built->stamps);
        stage_free(&build.stage);
    }
    for (size_t i = 0; i < IMAGE_ROOT; i++)
        buffer_free(&build.sections[i]);
    if (build.has_table)
        table_free(&build.table);
    spec_free(&build.spec);
    return status;
}

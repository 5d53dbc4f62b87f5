#include "image/build/steps.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/words.h"
#include "image/build/apps.h"
#include "image/build/libraries.h"
#include "image/build/lock.h"
#include "image/build/pattern.h"
#include "image/build/program.h"
#include "policy/apps.h"

/* A tag means the digest that the lock file has for it, if there is a lock file. */
static bool find_pin(struct build *build)
{
    struct stage *stage = &build->stage;
    struct base_request *request = &build->base_request;
    const char *path = stage->lock_path;
    if (request->reference.kind != REFERENCE_REGISTRY || !path)
        return true;
    if (!host_resolve(&stage->host, path, NULL))
        return true;

    CLEANUP(buffer_free) struct buffer text = {0};
    if (!host_read_own(&stage->host, path, LOCK_SIZE_MAX, &text, build->error))
        return false;
    json_auto_t *lock = lock_parse(&text);
    if (!lock)
        return fail(build->error, "%s is not a lock file: restore it, or delete it", path);

    const json_t *entry = lock_find(lock, SOURCE_BASE, request->reference.text);
    const char *digest = json_get_text(entry, "digest");
    struct digest *pin = pool_new(&stage->pool, sizeof *pin);
    if (digest && digest_parse(digest, pin))
        request->pin = pin;
    return true;
}

static bool open_base(struct build *build, int scratch)
{
    struct stage *stage = &build->stage;
    struct base_request *request = &build->base_request;
    request->folder = build->folder;
    request->pull = build->recipe->may_pull ? PULL_ALLOW : PULL_ASK;
    request->scratch = scratch;

    const char *text = build->spec.base.path;
    if (!reference_parse(&stage->pool, text, &request->reference, build->error))
        return fail(build->error, "the base %s: %s", text, build->error->text);
    if (!find_pin(build))
        return false;

    /* With --image it is the operator who names the file. */
    if (build->recipe->kind == RECIPE_CONTAINER && request->reference.kind == REFERENCE_FILE) {
        const char *path = build_host_path(build, request->reference.path);
        const struct host_file *file = host_resolve(&stage->host, path, NULL);
        if (file)
            list_add(&stage->host.allowed, file->path);
    }
    return base_add(stage, request, &build->base, build->error);
}

/* The first word of the base's entry point, or failing that of its command, is the program. */
static bool take_base_command(struct build *build)
{
    struct spec_resolved *resolved = &build->resolved;
    resolved->entry_args = build->base.entrypoint;
    resolved->args = build->base.command;

    struct words *first = resolved->entry_args.count ? &resolved->entry_args : &resolved->args;
    if (first->count == 0 && build->recipe->kind == RECIPE_CONTAINER)
        return fail(build->error, "the image has no command of its own: give one after --");
    if (first->count == 0)
        return fail(build->error, "the base has no entry point: add `program` to the spec");

    build->program = first->items[0];
    first->items++;
    first->count--;
    return true;
}

bool build_add_base(struct build *build, int scratch)
{
    const struct spec_path *where = &build->spec.base;
    if (!where->path)
        return true;
    if (!open_base(build, scratch))
        return build_blame(build, where);

    build->resolved.env = build->base.env;
    build->resolved.workdir = build->base.workdir;
    if (!build->program && !take_base_command(build))
        return build_blame(build, where);
    return true;
}

/* Each becomes a source of its own, as if the spec had listed it. */
static bool add_matches(struct stage *stage, const char *pattern, struct error *error)
{
    CLEANUP(list_free) struct list paths = {0};
    if (!pattern_expand(&stage->host, pattern, &paths, error))
        return false;

    for (size_t i = 0; i < paths.count; i++)
        if (!stage_copy(stage, paths.items[i], NULL, SOURCE_FILE, paths.items[i], error))
            return false;
    return true;
}

static bool add_file(struct build *build, const struct spec_file *file)
{
    struct stage *stage = &build->stage;
    const char *name = file->from.path;
    const char *to = file->to;

    if (app_is_named(name)) {
        if (strcmp(to + 1, name) != 0)
            return fail(build->error, "%s has a fixed place, and takes no `to`", name);
        return app_add(stage, name, build->error) != NULL;
    }

    const char *from = build_host_path(build, name);
    const struct host_file *found = host_resolve(&stage->host, from, NULL);
    if (file->to_folder && found && !S_ISDIR(found->stamp.mode))
        to = path_join(&stage->pool, to, path_name(name));

    bool keeps_its_path = name[0] == '/' && strcmp(path_normal(&stage->pool, name), to) == 0;
    if (keeps_its_path && !found && strchr(name, '*'))
        return add_matches(stage, name, build->error);
    return stage_copy(stage, from, keeps_its_path ? NULL : to, SOURCE_FILE, name, build->error);
}

bool build_add_files(struct build *build)
{
    for (size_t i = 0; i < build->spec.file_count; i++) {
        const struct spec_file *file = &build->spec.files[i];
        if (!add_file(build, file))
            return build_blame(build, &file->from);
    }
    return true;
}

bool build_find_user(struct build *build)
{
    const struct spec *spec = &build->spec;
    const char *name = spec->user.path ? spec->user.path : build->base.user;
    if (!name)
        return true;
    if (!user_resolve(&build->stage, name, &build->user, build->error))
        return build_blame(build, spec->user.path ? &spec->user : &spec->base);

    const char *text = build->user.text;
    build->resolved.user = text;
    if (text && !spec->user.path)
        stage_add_read_source(&build->stage, SOURCE_USER, name, text, strlen(text));
    return true;
}

/* Where the host has merged /bin and its like into /usr, a file answers to both paths. */
static bool add_merged_links(struct stage *stage, struct error *error)
{
    static const char *const names[] = {"bin", "sbin", "lib", "lib64"};
    if (stage_has_base(stage))
        return true;

    for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
        const char *link = path_join(&stage->pool, "/", names[i]);
        const char *merged = path_join(&stage->pool, "/usr", names[i]);
        if (tree_find(stage->tree.root, names[i]) || !stage_find(stage, merged, NULL))
            continue;

        const struct host_file *file = host_resolve(&stage->host, link, NULL);
        if (!file || strcmp(file->path, merged) != 0)
            continue;
        if (!stage_add_link(stage, link, merged + strlen("/"), error))
            return false;
    }
    return true;
}

static bool make_table(struct build *build, const char *program)
{
    table_free(&build->table);
    build->resolved.program = program;
    if (!spec_make_table(&build->spec, &build->resolved, &build->table, build->error))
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
    const char *pair = pairs_find(build->table.env.items, build->table.env.count, name);
    return pair ? pair + strlen(name) + strlen("=") : NULL;
}

/* Returns 0 and sets *path to the program's in the image, or returns the status for the error. */
static int add_runnable(struct build *build, const char *name, const char **path)
{
    struct program program = {
        .name = name,
        .folder = build->folder,
        .workdir = build->table.workdir,
        .search_path = task_variable(build, "PATH"),
    };
    int status = program_add(&build->stage, &program, build->error);
    *path = program.path;

    if (status != 0)
        build_blame(build, build->spec.program.path ? &build->spec.program : &build->spec.base);
    return status;
}

int build_add_program(struct build *build)
{
    const char *name = build->program;
    /* Guard: shell-only-if-named */
    if (build->spec.program.path && app_is_named(name))
        name = app_add(&build->stage, name, build->error);
    if (!name) {
        build_blame(build, &build->spec.program);
        return STATUS_MISSING;
    }

    /* A first table gives the PATH and workdir, which the program's path may depend on. */
    if (!make_table(build, "/program"))
        return STATUS_REFUSED;
    if (!add_merged_links(&build->stage, build->error))
        return STATUS_REFUSED;

    const char *path;
    int status = add_runnable(build, name, &path);
    if (status != 0)
        return status;
    if (!make_table(build, path))
        return STATUS_REFUSED;

    /* The shell's arguments are a program for it to start, which is found in the same way. */
    if (strcmp(path, APP_SHELL_PATH) == 0 && build->table.args.count > 0)
        status = add_runnable(build, build->table.args.items[0], &path);
    if (status != 0)
        return status;

    if (!libraries_add(&build->stage, task_variable(build, "LD_LIBRARY_PATH"), build->error))
        return STATUS_CANNOT_RUN;
    return 0;
}

/* A folder that is made for the program is its user's to write in. */
static bool add_users_folder(struct build *build, const char *path)
{
    struct stage *stage = &build->stage;
    bool is_new = !stage_find(stage, path, NULL);
    if (!stage_add_folder(stage, path, build->error))
        return false;

    if (is_new) {
        struct tree_node *folder = stage_find(stage, path, NULL);
        folder->owner = build->user.id;
        folder->group = build->user.group;
    }
    return true;
}

bool build_add_folders(struct build *build)
{
    struct stage *stage = &build->stage;
    if (!add_users_folder(build, build->table.workdir))
        return fail(build->error, "workdir: %s", build->error->text);

    for (size_t i = 0; i < build->base.volumes.count; i++) {
        const char *path = build->base.volumes.items[i];
        if (!stage_find(stage, path, NULL) && !add_users_folder(build, path))
            return fail(build->error, "the base's volume %s: %s", path, build->error->text);
    }
    return add_merged_links(stage, build->error);
}

/*
 * Holds the operator's --bind options against the table's file grants. A binding gives a path to a
 * grant that the table has, and can add none. Nothing here changes the host.
 */
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "launcher/files/files.h"

/* The path that `path` will have, without links, once its missing folders are made; or NULL. */
static char *resolve(const char *path)
{
    char *real = realpath(path, NULL);
    if (real || errno != ENOENT)
        return real;

    /* basename and dirname may change their argument. */
    CLEANUP(free_text) char *for_name = xstrdup(path);
    CLEANUP(free_text) char *for_parent = xstrdup(path);
    const char *name = basename(for_name);
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
        return NULL;

    CLEANUP(free_text) char *parent = resolve(dirname(for_parent));
    if (!parent)
        return NULL;
    if (strcmp(parent, "/") == 0)
        return xasprintf("/%s", name);
    return xasprintf("%s/%s", parent, name);
}

/* Sets the grant's `status`. Only an output or a volume may be bound to what does not exist. */
static bool check_path(struct file_grant *file, const char *path, struct error *error)
{
    enum grant_kind kind = file->grant->kind;
    bool is_store = kind == GRANT_OUTPUT || kind == GRANT_VOLUME;
    if (path[0] == '\0')
        return fail(error, "the path is empty");

    if (stat(path, &file->status) != 0) {
        if (strncmp(path, "~/", 2) == 0)
            return fail(error, "the shell did not expand the ~ in %s: use $HOME", path);
        if (!is_store || errno != ENOENT)
            return fail_errno(error, "cannot use %s", path);
        return true;
    }

    mode_t mode = file->status.st_mode;
    if (kind == GRANT_INPUT && !S_ISDIR(mode) && !S_ISREG(mode))
        return fail(error, "%s is not a folder or a regular file", path);
    if (kind == GRANT_DISK && !S_ISREG(mode) && !S_ISBLK(mode))
        return fail(error, "%s is not a regular file or a block device", path);
    if (is_store && !S_ISDIR(mode))
        return fail(error, "%s is not a folder", path);
    return true;
}

static bool overlap(const struct file_grant *a, const struct file_grant *b)
{
    if (!a->host_path || !b->host_path)
        return false;
    if (path_is_within(a->host_path, b->host_path) || path_is_within(b->host_path, a->host_path))
        return true;

    /* A hard link or a second mount gives one file two paths. */
    bool exists = a->status.st_mode != 0;
    return exists && is_same_file(a->status, b->status);
}

/* `file` is the last of the grants so far. */
static bool bind_grant(const struct files *files, struct file_grant *file, const char *path,
                       struct error *error)
{
    if (!check_path(file, path, error))
        return false;
    file->host_path = resolve(path);
    if (!file->host_path)
        return fail_errno(error, "cannot use %s", path);

    for (const struct file_grant *other = files->grants; other < file; other++)
        if ((file->grant->writable || other->grant->writable) && overlap(file, other))
            return fail(error,
                        "%s overlaps the binding of %s, and a writable binding must overlap "
                        "no other",
                        path, other->grant->name);

    json_set_text(file->facts, "path", file->host_path);
    return true;
}

bool files_add(struct files *files, const struct grant *grant, const char *path,
               struct error *error)
{
    const char *name = grant->name;
    const char *kind = grant_kind_name(grant->kind);
    bool is_carried = !path && grant->kind == GRANT_INPUT && json_object_get(files->carried, name);
    if (!path && !is_carried)
        return fail(error, "the %s %s (%s) needs --bind %s=PATH, or --without %s", kind, name,
                    grant->path, name, name);

    struct file_grant *file = &files->grants[files->count];
    files->count++;
    *file = (struct file_grant){
        .grant = grant,
        .lower_fd = -1,
        .spill_fd = -1,
        .disk_fd = -1,
        .unpacker.stream = -1,
        .is_carried = is_carried,
        .facts = json_pack("{ss}", "kind", kind),
    };
    json_object_set_new(files->report, name, file->facts);

    if (path && !bind_grant(files, file, path, error))
        return fail(error, "%s %s: %s", kind, name, error->text);
    return true;
}

/* Finds the grant that NAME=PATH names, and puts PATH at that grant's index. */
static bool sort_binding(const struct table *table, uint64_t without, const char *binding,
                         const char **paths, struct error *error)
{
    const char *equals = strchrnul(binding, '=');
    CLEANUP(free_text) char *name = xstrndup(binding, (size_t)(equals - binding));
    const struct grant *grant = table_grant(table, name);

    /* Guard: known-bindings */
    if (!*equals || !grant || grant->endpoint)
        return fail(error,
                    "--bind %s: the task has no file grant or listen grant of that name; see "
                    "`cordon inspect`",
                    binding);
    if (without & grant_bit(table, grant))
        return fail(error, "%s is named by both --bind and --without", name);

    paths[grant - table->grants] = equals + 1;
    return true;
}

bool files_open(struct files *files, const struct table *table, uint64_t without,
                const char *const *bindings, size_t binding_count, struct error *error)
{
    files->report = json_object();

    const char *paths[TABLE_GRANTS_MAX] = {0};
    for (size_t i = 0; i < binding_count; i++)
        if (!sort_binding(table, without, bindings[i], paths, error))
            return false;

    for (size_t i = 0; i < table->grant_count; i++) {
        const struct grant *grant = &table->grants[i];
        if (grant_is_network(grant) || (without & grant_bit(table, grant)))
            continue;
        if (!files_add(files, grant, paths[i], error))
            return false;
    }
    return true;
}

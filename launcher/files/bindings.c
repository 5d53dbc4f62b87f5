/* Holds the operator's --bind options against the table's file grants. */
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "launcher/files/files.h"

/* The path that `path` will have, without links, once its missing folders are made. */
static char *resolve(const char *path)
{
    char *real = realpath(path, NULL);
    if (real || errno != ENOENT)
        return real;
    CLEANUP(free_text) char *for_name = xstrdup(path), *for_parent = xstrdup(path);
    const char *name = basename(for_name);
    bool is_dots = strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
    CLEANUP(free_text) char *parent = is_dots ? NULL : resolve(dirname(for_parent));
    return parent ? xasprintf("%s/%s", parent[1] ? parent : "", name) : NULL;
}

static bool check_type(enum grant_kind kind, mode_t mode, const char *path, struct error *error)
{
    if (kind == GRANT_INPUT)
        return S_ISDIR(mode) || S_ISREG(mode) ||
               fail(error, "%s is not a folder or a regular file", path);
    if (kind == GRANT_DISK)
        return S_ISREG(mode) || S_ISBLK(mode) ||
               fail(error, "%s is not a regular file or a block device", path);
    return S_ISDIR(mode) || fail(error, "%s is not a folder", path);
}

static bool overlap(const struct file_grant *a, const struct file_grant *b)
{
    return path_is_within(a->host_path, b->host_path) ||
           path_is_within(b->host_path, a->host_path) ||
           (a->status.st_mode && a->status.st_dev == b->status.st_dev &&
            a->status.st_ino == b->status.st_ino);
}

static bool bind_grant(struct files *files, const struct grant *grant, const char *path,
                       struct error *error)
{
    struct file_grant *file = &files->grants[files->count++];
    *file = (struct file_grant){.grant = grant};
    file->lower_fd = file->spill_fd = file->disk_fd = file->export_fd = -1;
    file->folder = file->target = file->report = -1;
    if (!*path)
        return fail(error, "the path is empty");
    bool exists = stat(path, &file->status) == 0;
    bool may_be_new = grant->kind == GRANT_OUTPUT || grant->kind == GRANT_VOLUME;
    if (!exists && strncmp(path, "~/", 2) == 0)
        return fail(error, "the shell did not expand the ~ in %s: use $HOME", path);
    if (exists && !check_type(grant->kind, file->status.st_mode, path, error))
        return false;
    if ((!exists && !(may_be_new && errno == ENOENT)) || !(file->host_path = resolve(path)))
        return fail_errno(error, "cannot use %s", path);
    for (const struct file_grant *other = files->grants; other < file; other++)
        if ((grant->writable || other->grant->writable) && overlap(file, other))
            return fail(error,
                        "%s overlaps the binding of %s, and a writable binding must overlap "
                        "no other",
                        path, other->grant->name);
    file->facts = json_pack("{ss}", "kind", grant_kind_name(grant->kind));
    json_set_text(file->facts, "path", file->host_path);
    return json_object_set_new(files->report, grant->name, file->facts) == 0 ||
           fail(error, "out of memory");
}

/* Finds the grant that NAME=PATH names, and puts PATH at that grant's index. */
static bool sort_binding(const struct table *table, uint64_t without, const char *binding,
                         const char **paths, struct error *error)
{
    const char *equals = strchrnul(binding, '=');
    CLEANUP(free_text) char *name = xstrndup(binding, (size_t)(equals - binding));
    const struct grant *grant = table_grant(table, name);
    /* Guard: known-bindings */
    if (!*equals || !grant || grant_is_network(grant))
        return fail(error,
                    "--bind %s: the task has no file grant of that name; see `cordon inspect`",
                    binding);
    paths[grant - table->grants] = equals + 1;
    return !(without & grant_bit(table, grant)) ||
           fail(error, "%s is named by both --bind and --without", name);
}

bool files_open(struct files *files, const struct table *table, uint64_t without,
                const char *const *bindings, size_t binding_count, struct error *error)
{
    const char *paths[TABLE_GRANTS_MAX] = {0};
    files->report = json_object();
    for (size_t i = 0; i < binding_count; i++)
        if (!sort_binding(table, without, bindings[i], paths, error))
            return false;
    for (size_t i = 0; i < table->grant_count; i++) {
        const struct grant *grant = &table->grants[i];
        const char *name = grant->name, *kind = grant_kind_name(grant->kind);
        if (grant_is_network(grant) || (without & grant_bit(table, grant)))
            continue;
        if (!paths[i])
            return fail(error, "the %s %s (%s) needs --bind %s=PATH, or --without %s", kind, name,
                        grant->path, name, name);
        if (!bind_grant(files, grant, paths[i], error))
            return fail(error, "%s %s: %s", kind, name, error->text);
    }
    return true;
}

/* Holds the operator's --bind options against the table's file grants. */
#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "cli/files/state.h"

/* The path that `path` will have, without links, once its missing folders are made. */
static char *resolve(const char *path)
{
    char *real = realpath(path, NULL);
    if (real || errno != ENOENT)
        return real;
    char *for_name = xstrdup(path), *for_parent = xstrdup(path);
    const char *name = basename(for_name);
    char *parent =
        strcmp(name, ".") != 0 && strcmp(name, "..") != 0 ? resolve(dirname(for_parent)) : NULL;
    if (parent)
        real = xasprintf("%s/%s", parent[1] ? parent : "", name);
    free(parent);
    free(for_parent);
    free(for_name);
    return real;
}

static bool check_type(const struct file_grant *file, const char *path, struct error *error)
{
    mode_t mode = file->state->status.st_mode;
    switch (file->grant->kind) {
    case GRANT_INPUT:
        return S_ISDIR(mode) || S_ISREG(mode) ||
               fail(error, "%s is not a folder or a regular file", path);
    case GRANT_DISK:
        return S_ISREG(mode) || S_ISBLK(mode) ||
               fail(error, "%s is not a regular file or a block device", path);
    default:
        return !file->state->exists || S_ISDIR(mode) || fail(error, "%s is not a folder", path);
    }
}

static bool overlap(const struct file_grant *a, const struct file_grant *b)
{
    const struct stat *left = &a->state->status, *right = &b->state->status;
    return path_is_within(a->host_path, b->host_path) ||
           path_is_within(b->host_path, a->host_path) ||
           (a->state->exists && b->state->exists && left->st_dev == right->st_dev &&
            left->st_ino == right->st_ino);
}

static bool bind_grant(struct files *files, const struct grant *grant, const char *path,
                       struct error *error)
{
    struct file_grant *file = &files->grants[files->count++];
    struct file_grant_state *state = xcalloc(1, sizeof *state);
    *state = (struct file_grant_state){.folder = -1, .target = -1, .report = -1};
    *file = (struct file_grant){grant,         .lower_fd = -1,  .spill_fd = -1,
                                .disk_fd = -1, .export_fd = -1, .state = state};
    if (!*path)
        return fail(error, "the path is empty");
    state->exists = stat(path, &state->status) == 0;
    bool may_be_new = grant->kind == GRANT_OUTPUT || grant->kind == GRANT_VOLUME;
    if (!state->exists && strncmp(path, "~/", 2) == 0)
        return fail(error, "the shell did not expand the ~ in %s: use $HOME", path);
    if (!state->exists && !(may_be_new && errno == ENOENT))
        return fail_errno(error, "cannot use %s", path);
    if (!check_type(file, path, error))
        return false;
    file->host_path = resolve(path);
    if (!file->host_path)
        return fail_errno(error, "cannot use %s", path);
    for (const struct file_grant *other = files->grants; other < file; other++)
        if ((grant->writable || other->grant->writable) && overlap(file, other))
            return fail(error,
                        "%s overlaps the binding of %s, and a writable binding must overlap "
                        "no other",
                        path, other->grant->name);
    return true;
}

/* The PATH of NAME=PATH if it has this name, or NULL. */
static const char *path_for(const char *binding, const char *name)
{
    size_t length = strlen(name);
    return strncmp(binding, name, length) == 0 && binding[length] == '=' ? binding + length + 1
                                                                         : NULL;
}

static bool check_named_grant(const struct table *table, uint64_t without, const char *binding,
                              struct error *error)
{
    for (const struct grant *grant = table->grants; grant < table->grants + table->grant_count;
         grant++)
        if (!grant_is_network(grant) && path_for(binding, grant->name))
            return !(without & grant_bit(table, grant)) ||
                   fail(error, "%s is named by both --bind and --without", grant->name);
    return fail(error, "--bind %s: the task has no file grant of that name; see `cordon inspect`",
                binding);
}

bool files_open(struct files *files, const struct table *table, uint64_t without,
                const char *const *bindings, size_t binding_count, struct error *error)
{
    for (size_t i = 0; i < binding_count; i++)
        if (!check_named_grant(table, without, bindings[i], error))
            return false;
    for (const struct grant *grant = table->grants; grant < table->grants + table->grant_count;
         grant++) {
        if (grant_is_network(grant) || (without & grant_bit(table, grant)))
            continue;
        const char *path = NULL, *name = grant->name, *kind = grant_kind_name(grant->kind);
        for (size_t i = 0; i < binding_count && !path; i++)
            path = path_for(bindings[i], name);
        if (!path)
            return fail(error, "the %s %s (%s) needs --bind %s=PATH, or --without %s", kind, name,
                        grant->path, name, name);
        if (!bind_grant(files, grant, path, error))
            return fail(error, "%s %s: %s", kind, name, error->text);
    }
    return true;
}

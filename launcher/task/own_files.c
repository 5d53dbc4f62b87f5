#include "launcher/task/own_files.h"

#include <libgen.h>
#include <stdlib.h>

#include "base/alloc.h"

/* The file's path without links, or its folder's if it does not exist yet; or NULL. */
static char *resolve_place(const char *path)
{
    char *place = realpath(path, NULL);
    if (place)
        return place;

    CLEANUP(free_text) char *copy = xstrdup(path);
    return realpath(dirname(copy), NULL);
}

bool own_file_check_place(const char *path, const struct files *files, struct error *error)
{
    if (!path || files->count == 0)
        return true;

    CLEANUP(free_text) char *place = resolve_place(path);
    if (!place)
        return true; /* it cannot be opened either, and that gives the better message */

    for (size_t i = 0; i < files->count; i++) {
        const struct file_grant *file = &files->grants[i];
        if (file->grant->writable && path_is_within(place, file->host_path))
            return fail(error, "%s lies in the binding of %s, which the task can write", path,
                        file->grant->name);
    }
    return true;
}

bool own_file_check_spare(const char *path, const struct task_description *description,
                          const struct files *files, struct error *error)
{
    if (!own_file_check_place(path, files, error))
        return false;

    struct stat file, other;
    if (stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return true;

    const struct record_paths *records = &description->records;
    const char *const uses[] = {
        description->image.path,
        description->start.checkpoint,
        description->approvals.program,
        records->result,
        records->receipt,
        records->log,
        records->plan,
        records->suggestion,
    };
    for (size_t i = 0; i < ARRAY_COUNT(uses); i++)
        if (uses[i] && uses[i] != path && stat(uses[i], &other) == 0 && is_same_file(other, file))
            return fail(error, "%s would be overwritten, and this command also uses it", path);
    return true;
}

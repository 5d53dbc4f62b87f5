#pragma once

#include <stdbool.h>
#include <string.h>

/* Whether `path` is `folder` or lies under it. Both are absolute, with no links or dot segments. */
static inline bool path_is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return length == 1 ||
           (strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/'));
}

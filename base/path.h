#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether `path` is `folder` or lies under it. Both are absolute, with no links or dot segments. */
bool path_is_within(const char *path, const char *folder);

/* Makes a folder and its missing parents. True if the name exists afterwards; else sets errno. */
bool make_folders(const char *path, mode_t mode);

#include "base/path.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"

bool path_is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return length == 1 ||
           (strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/'));
}

bool make_folders(const char *path, mode_t mode)
{
    CLEANUP(free_text) char *copy = xstrdup(path);
    for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(copy, mode); /* a failure that matters shows below */
        *slash = '/';
    }
    return mkdir(path, mode) == 0 || errno == EEXIST;
}

#include "image/advice/hints.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "guest/abi/hints.h"

#define FILES_MAX 64
#define LINKS_MAX 40

static const char *const system_folders[] = {"/usr",   "/bin",   "/sbin",   "/lib",
                                             "/lib32", "/lib64", "/libx32", "/etc"};

/* A folder this near the root holds many packages, and a program only asks whether it is there. */
static const char *const shared_parents[] = {"/", "/usr", "/usr/local"};

static bool is_in_system_folder(const char *path)
{
    for (size_t i = 0; i < ARRAY_COUNT(system_folders); i++)
        if (path_is_within(path, system_folders[i]))
            return true;
    return false;
}

static bool is_shared_folder(const char *path)
{
    CLEANUP(free_text) char *parent = xstrndup(path, MAX((size_t)(strrchr(path, '/') - path), 1));
    for (size_t i = 0; i < ARRAY_COUNT(shared_parents); i++)
        if (strcmp(parent, shared_parents[i]) == 0)
            return true;

    /* Such as /usr/lib/x86_64-linux-gnu. */
    const char *system = strstr(path, "-linux-");
    return system && !strchr(system, '/');
}

static bool is_printable(const char *text)
{
    for (; *text; text++)
        if (*text < ' ' || *text > '~')
            return false;
    return true;
}

static bool is_normal(const char *path)
{
    CLEANUP(free_text) char *closed = xasprintf("%s/", path);
    return !strstr(closed, "//") && !strstr(closed, "/./") && !strstr(closed, "/../");
}

/*
 * As realpath, for a path that every user may read: each folder on the way must let all search it.
 * So nothing is proposed that only the operator could read. Returns NULL for any other.
 */
static char *resolve_public(const char *path, struct stat *status)
{
    CLEANUP(buffer_free) struct buffer done = {0};
    CLEANUP(free_text) char *rest = xstrdup(path);
    buffer_append_text(&done, "");
    unsigned links = 0;

    for (const char *at = rest + strspn(rest, "/"); *at; at += strspn(at, "/")) {
        size_t length = strcspn(at, "/"), before = done.size;
        bool is_dot = length == 1 && at[0] == '.';
        bool is_dots = length == 2 && at[0] == '.' && at[1] == '.';
        if (is_dots && done.size > 0)
            done.size = (size_t)(strrchr(done.data, '/') - done.data);
        if (!is_dot && !is_dots)
            buffer_printf(&done, "/%.*s", (int)length, at);
        done.data[done.size] = '\0';
        at += length;

        if (fstatat(AT_FDCWD, done.size ? done.data : "/", status, AT_SYMLINK_NOFOLLOW) != 0)
            return NULL;
        if (S_ISDIR(status->st_mode) && !(status->st_mode & S_IXOTH))
            return NULL;
        if (!S_ISLNK(status->st_mode))
            continue;

        char target[PATH_MAX] = "";
        if (++links > LINKS_MAX || readlinkat(AT_FDCWD, done.data, target, sizeof target - 1) <= 0)
            return NULL;
        char *longer = xasprintf("%s%s", target, at);
        free(rest);
        at = rest = longer;
        done.size = target[0] == '/' ? 0 : before;
        done.data[done.size] = '\0';
    }

    if (done.size == 0 || !(status->st_mode & S_IROTH))
        return NULL;
    return xstrdup(done.data);
}

static bool is_known(const struct hints *hints, const char *real)
{
    for (size_t i = 0; i < hints->real_files.count; i++)
        if (strcmp(hints->real_files.items[i], real) == 0)
            return true;
    return false;
}

static void take_file(struct hints *hints, const char *path)
{
    if (hints->files.count == FILES_MAX || !is_printable(path) || !is_in_system_folder(path))
        return;

    struct stat status = {0};
    CLEANUP(free_text) char *real = resolve_public(path, &status);
    if (!real || !is_printable(real) || !is_in_system_folder(real) || is_known(hints, real))
        return;

    bool is_package_folder = S_ISDIR(status.st_mode) && !is_shared_folder(real);
    if (!S_ISREG(status.st_mode) && !is_package_folder)
        return;

    /* The program will ask by the same name again, so the links on the way are wanted too. */
    words_add(&hints->files, xstrdup(is_normal(path) ? path : real));
    words_add(&hints->real_files, xstrdup(real));
}

void hints_read(struct hints *hints, struct buffer *text, bool wants_files)
{
    buffer_append_text(text, "");
    for (char *rest = text->data; rest;) {
        const char *line = strsep(&rest, "\n");
        if (strcmp(line, HINT_SPAWN) == 0)
            hints->wants_spawn = true;
        if (wants_files && strncmp(line, HINT_FILE, strlen(HINT_FILE)) == 0)
            take_file(hints, line + strlen(HINT_FILE));
    }
}

void hints_free(struct hints *hints)
{
    for (size_t i = 0; i < hints->files.count; i++) {
        free((char *)hints->files.items[i]);
        free((char *)hints->real_files.items[i]);
    }
    free(hints->files.items);
    free(hints->real_files.items);
}

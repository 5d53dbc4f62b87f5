#include "image/build/lending.h"

#include <stdlib.h>
#include <string.h>

#include "base/io.h"

#define USER_DIRS_SIZE_MAX (64 * KIB)

/* Each holds the files of many programs or projects. A folder inside one is lent as usual. */
static const char *const system_folders[] = {
    "/",    "/boot",      "/dev",     "/dev/shm",  "/etc",         "/home",      "/media",   "/mnt",
    "/opt", "/proc",      "/run",     "/run/user", "/run/secrets", "/srv",       "/sys",     "/tmp",
    "/var", "/var/cache", "/var/lib", "/var/log",  "/var/mail",    "/var/spool", "/var/tmp",
};

/* The same in a home folder, besides every folder there whose name starts with a dot. */
static const char *const personal_folders[] = {
    "Desktop", "Documents", "Downloads", "Dropbox", "Music",        "OneDrive",     "Pictures",
    "Public",  "Templates", "Videos",    "tmp",     ".local/share", ".local/state",
};

/* These show a home that HOME does not name, as under sudo or on a mounted disk. */
static const char *const signs_of_home[] = {".ssh", ".gnupg", ".bash_history", "NTUSER.DAT"};

static bool is_among(const char *text, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(text, texts[i]) == 0)
            return true;
    return false;
}

/* The real path of `path` under `folder`, or NULL if there is no such folder or file. */
static const char *real_path(struct pool *pool, const char *folder, const char *path)
{
    if (!folder || *folder != '/')
        return NULL;
    return pool_keep(pool, realpath(path_join(pool, folder, path), NULL));
}

static bool leads_to(struct pool *pool, const char *folder, const char *path, const char *real)
{
    const char *found = real_path(pool, folder, path);
    return found && strcmp(found, real) == 0;
}

static bool is_home(struct pool *pool, const char *folder)
{
    if (leads_to(pool, getenv("HOME"), ".", folder))
        return true;
    if (strcmp(folder, "/root") == 0 || leads_to(pool, "/home", ".", path_folder(pool, folder)))
        return true;

    for (size_t i = 0; i < ARRAY_COUNT(signs_of_home); i++)
        if (real_path(pool, folder, signs_of_home[i]))
            return true;
    return false;
}

/* A desktop names Downloads and its like in the user's language: see user-dirs.dirs(5). */
static bool is_desktop_folder(struct pool *pool, const char *home, const char *folder)
{
    const char *list = real_path(pool, getenv("XDG_CONFIG_HOME"), "user-dirs.dirs");
    if (!list)
        list = path_join(pool, home, ".config/user-dirs.dirs");
    CLEANUP(buffer_free) struct buffer text = {0};
    if (!read_path(list, &text, USER_DIRS_SIZE_MAX))
        return false;

    /* Each line is like XDG_DOWNLOAD_DIR="$HOME/Downloads", or has an absolute path. */
    CLEANUP(list_free) struct list parts = {0};
    pool_split(pool, text.data, "\"\n", &parts);
    for (size_t i = 0; i < parts.count; i++) {
        const char *path = parts.items[i];
        if (strncmp(path, "$HOME/", strlen("$HOME/")) == 0)
            path += strlen("$HOME/");
        else if (*path != '/')
            continue;
        if (leads_to(pool, home, path, folder))
            return true;
    }
    return false;
}

static bool is_personal(struct pool *pool, const char *home, const char *folder)
{
    for (size_t i = 0; i < ARRAY_COUNT(personal_folders); i++)
        if (leads_to(pool, home, personal_folders[i], folder))
            return true;
    return is_desktop_folder(pool, home, folder);
}

/* The sticky bit marks a folder that many users write in. */
static bool is_sticky(const char *folder)
{
    struct stat status;
    return stat(folder, &status) == 0 && (status.st_mode & S_ISVTX);
}

static bool holds_unrelated_files(struct pool *pool, const char *folder)
{
    if (is_among(folder, system_folders, ARRAY_COUNT(system_folders)) || is_sticky(folder))
        return true;
    if (is_home(pool, folder))
        return true;

    const char *parent = path_folder(pool, folder);
    if (strcmp(parent, "/run/user") == 0)
        return true;
    if (is_home(pool, parent) && (*path_name(folder) == '.' || is_personal(pool, parent, folder)))
        return true;

    /* The user's own Downloads, say, may be a link to another disk. */
    const char *home = real_path(pool, getenv("HOME"), ".");
    return home && is_personal(pool, home, folder);
}

static void withhold_if_inside(struct host *host, const char *path)
{
    if (path && path_is_within(path, host->spec_folder))
        list_add(&host->withheld, path);
}

void lending_decide(struct host *host, const char *folder)
{
    host->spec_folder = folder;
    if (holds_unrelated_files(host->pool, folder))
        list_add(&host->withheld, folder);

    /* A task's own folder may lie above these. The second holds cordon's keys. */
    withhold_if_inside(host, real_path(host->pool, getenv("HOME"), "."));
    withhold_if_inside(host, real_path(host->pool, getenv("XDG_STATE_HOME"), "cordon"));
}

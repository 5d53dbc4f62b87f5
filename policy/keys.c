#include "policy/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"

/* A key's file is this, and then the key. */
static const char key_magic[16] = "cordon key 1\n";

static bool check_private(const struct stat *status, const char *path, struct error *error)
{
    if (status->st_uid != geteuid() || status->st_mode & (S_IRWXG | S_IRWXO))
        return fail(error, "%s must be yours, and closed to other users: use chmod go= on it",
                    path);
    return true;
}

static bool make_private_folder(const char *path, struct error *error)
{
    struct stat status;

    if (stat(path, &status) != 0) {
        if (!make_folders(path, S_IRWXU))
            return fail_errno(error, "cannot make %s", path);
        if (stat(path, &status) != 0)
            return fail_errno(error, "cannot make %s", path);
    }
    return check_private(&status, path, error);
}

/* The XDG Base Directory Specification says that a relative path is to be ignored. */
static const char *absolute_path_in(const char *variable)
{
    const char *value = getenv(variable);

    return value && *value == '/' ? value : NULL;
}

static char *private_folder(const char *variable, const char *under_home, const char *name,
                            struct error *error)
{
    const char *chosen = absolute_path_in(variable);
    const char *home = absolute_path_in("HOME");
    if (!chosen && !home)
        return fail_null(error, "there is no folder for %s: set HOME or %s", name, variable);

    char *path;
    if (chosen)
        path = xasprintf("%s/cordon/%s", chosen, name);
    else
        path = xasprintf("%s/%s/cordon/%s", home, under_home, name);

    if (!make_private_folder(path, error)) {
        free(path);
        return NULL;
    }
    return path;
}

char *state_folder(const char *name, struct error *error)
{
    return private_folder("XDG_STATE_HOME", ".local/state", name, error);
}

int cache_open_folder(const char *name, struct error *error)
{
    CLEANUP(free_text) char *path = private_folder("XDG_CACHE_HOME", ".cache", name, error);
    if (!path)
        return -1;

    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        error_set(error, true, "cannot use the cache folder %s", path);
    return fd;
}

void key_wipe(struct key *key)
{
    explicit_bzero(key, sizeof *key);
}

static bool write_new_key(int folder, const char *name)
{
    CLEANUP(close_fd)
    int fd = openat(folder, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return false;

    CLEANUP(key_wipe) struct key key;
    random_fill(&key, sizeof key);

    if (!write_all(fd, key_magic, sizeof key_magic))
        return false;
    if (!write_all(fd, &key, sizeof key))
        return false;
    return fsync(fd) == 0;
}

static bool make_key(const char *folder_path, const char *name)
{
    CLEANUP(close_fd) int folder = open(folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;

    /* Two first runs must agree on one key, so the second finds what the first has made. */
    if (flock(folder, LOCK_EX) != 0)
        return false;
    if (faccessat(folder, name, F_OK, 0) == 0)
        return true;

    /* The key appears under its name only when it is whole, and on the disk. */
    if (!write_new_key(folder, "draft"))
        return false;
    if (renameat(folder, "draft", folder, name) != 0)
        return false;
    return fsync(folder) == 0;
}

static bool read_key(int fd, const struct stat *status, struct key *key)
{
    char magic[sizeof key_magic];

    if (status->st_size != sizeof magic + sizeof *key)
        return false;
    if (!read_exactly(fd, magic, sizeof magic))
        return false;
    if (memcmp(magic, key_magic, sizeof magic) != 0)
        return false;
    return read_exactly(fd, key, sizeof *key);
}

bool key_load(const char *purpose, struct key *key, struct error *error)
{
    CLEANUP(free_text) char *folder = state_folder("keys", error);
    if (!folder)
        return false;

    CLEANUP(free_text) char *path = xasprintf("%s/%s", folder, purpose);
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) {
        if (!make_key(folder, purpose))
            return fail_errno(error, "cannot use the key %s", path);
        fd = open(path, O_RDONLY | O_CLOEXEC);
    }

    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno(error, "cannot use the key %s", path);
    if (!read_key(fd, &status, key))
        return fail(error, "the key %s is damaged: restore it, or remove it for a new one", path);
    return check_private(&status, path, error);
}

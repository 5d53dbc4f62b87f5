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
    return (status->st_uid == geteuid() && !(status->st_mode & 077)) ||
           fail(error, "%s must be yours, and closed to other users: use chmod go= on it", path);
}

static char *private_folder(const char *variable, const char *under_home, const char *name,
                            struct error *error)
{
    const char *chosen = getenv(variable) ?: "", *home = getenv("HOME") ?: "";
    if (*chosen != '/' && *home != '/') {
        error_set(error, false, "there is no folder for %s: set HOME or %s", name, variable);
        return NULL;
    }
    char *path = *chosen == '/' ? xasprintf("%s/cordon/%s", chosen, name)
                                : xasprintf("%s/%s/cordon/%s", home, under_home, name);
    struct stat status;
    if ((stat(path, &status) == 0 || (make_folders(path, 0700) && stat(path, &status) == 0) ||
         fail_errno(error, "cannot make %s", path)) &&
        check_private(&status, path, error))
        return path;
    free(path);
    return NULL;
}

char *state_folder(const char *name, struct error *error)
{
    return private_folder("XDG_STATE_HOME", ".local/state", name, error);
}

int cache_open_folder(const char *name, struct error *error)
{
    CLEANUP(free_text) char *path = private_folder("XDG_CACHE_HOME", ".cache", name, error);
    int fd = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (path && fd < 0)
        error_set(error, true, "cannot use the cache folder %s", path);
    return fd;
}

void key_wipe(struct key *key)
{
    explicit_bzero(key, sizeof *key);
}

/* Under the folder's lock, so that two first runs agree on one key. It appears only when whole. */
static bool make_key(const char *folder_path, const char *name)
{
    CLEANUP(close_fd) int folder = open(folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX) != 0)
        return false;
    if (faccessat(folder, name, F_OK, 0) == 0)
        return true;
    CLEANUP(key_wipe) struct key key;
    random_fill(&key, sizeof key);
    CLEANUP(close_fd)
    int fd = openat(folder, "draft", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return fd >= 0 && write_all(fd, key_magic, sizeof key_magic) &&
           write_all(fd, &key, sizeof key) && fsync(fd) == 0 &&
           renameat(folder, "draft", folder, name) == 0 && fsync(folder) == 0;
}

bool key_load(const char *purpose, struct key *key, struct error *error)
{
    CLEANUP(free_text) char *folder = state_folder("keys", error);
    if (!folder)
        return false;
    CLEANUP(free_text) char *path = xasprintf("%s/%s", folder, purpose);
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && make_key(folder, purpose))
        fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    char magic[sizeof key_magic];
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno(error, "cannot use the key %s", path);
    if (status.st_size != sizeof magic + sizeof *key || !read_exactly(fd, magic, sizeof magic) ||
        memcmp(magic, key_magic, sizeof magic) != 0 || !read_exactly(fd, key, sizeof *key))
        return fail(error, "the key %s is damaged: restore it, or remove it for a new one", path);
    return check_private(&status, path, error);
}

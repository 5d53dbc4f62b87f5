#include "policy/keys.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/path.h"

#define KEY_DRAFT "draft"

struct key_file {
    char magic[16];
    struct key key;
};

static const char key_magic[16] = "cordon key 1\n";

static const char *const key_names[] = {
    [KEY_IDENTITY] = "identity",
    [KEY_RECEIPT] = "receipt",
    [KEY_CHECKPOINT] = "checkpoint",
};

static bool check_private(const struct stat *status, const char *path, struct error *error)
{
    return (status->st_uid == geteuid() && !(status->st_mode & 077)) ||
           fail(error, "%s must be yours, and closed to other users: use chmod go= on it", path);
}

char *state_folder(const char *name, struct error *error)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    bool has_state = state && *state == '/';
    if (!has_state && (!home || *home != '/')) {
        error_set(error, false, "there is no folder for %s: set HOME or XDG_STATE_HOME", name);
        return NULL;
    }
    char *path = has_state ? xasprintf("%s/cordon/%s", state, name)
                           : xasprintf("%s/.local/state/cordon/%s", home, name);
    struct stat status;
    if (((stat(path, &status) == 0 || (make_folders(path, 0700) && stat(path, &status) == 0)) ||
         fail_errno(error, "cannot make %s", path)) &&
        check_private(&status, path, error))
        return path;
    free(path);
    return NULL;
}

/* Under the folder's lock, so that two first runs agree on one key. It appears only when whole. */
static bool make_key(int folder, const char *name)
{
    if (flock(folder, LOCK_EX) != 0)
        return false;
    if (faccessat(folder, name, F_OK, 0) == 0)
        return true;
    struct key_file file;
    memcpy(file.magic, key_magic, sizeof key_magic);
    int fd = openat(folder, KEY_DRAFT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    bool made = getrandom(&file.key, sizeof file.key, 0) == sizeof file.key &&
                write_all(fd, &file, sizeof file) && fsync(fd) == 0 &&
                renameat(folder, KEY_DRAFT, folder, name) == 0 && fsync(folder) == 0;
    explicit_bzero(&file, sizeof file);
    close(fd);
    return made;
}

static bool read_key(int fd, const char *path, struct key *key, struct error *error)
{
    struct stat status;
    struct key_file file;
    bool valid = fstat(fd, &status) == 0 && status.st_size == sizeof file &&
                 read_exactly(fd, &file, sizeof file) &&
                 memcmp(file.magic, key_magic, sizeof key_magic) == 0;
    if (valid)
        *key = file.key;
    explicit_bzero(&file, sizeof file);
    return valid
               ? check_private(&status, path, error)
               : fail(error, "the key %s is damaged: restore it, or remove it for a new one", path);
}

bool key_load(enum key_purpose purpose, struct key *key, struct error *error)
{
    char *folder = state_folder("keys", error);
    if (!folder)
        return false;
    char *path = xasprintf("%s/%s", folder, key_names[purpose]);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT) {
        int folder_fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (folder_fd >= 0 && make_key(folder_fd, key_names[purpose]))
            fd = open(path, O_RDONLY | O_CLOEXEC);
        close(folder_fd);
    }
    bool loaded =
        fd >= 0 ? read_key(fd, path, key, error) : fail_errno(error, "cannot use the key %s", path);
    if (fd >= 0)
        close(fd);
    free(path);
    free(folder);
    return loaded;
}

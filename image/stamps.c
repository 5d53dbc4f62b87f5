/*
 * Checking stamps is all that a run of a cached spec waits for, and an image may have thousands.
 * So each costs one stat, and paths in one folder share the walk to it. The file of stamps lies in
 * the user's own cache, but may be damaged: whatever does not parse counts as a change.
 */
#include "image/stamps.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/io.h"

/* Opening a folder pays off once this many paths in a row have been in it. */
#define PATHS_BEFORE_OPENING 3

/* The folder of the last path, so that its siblings need no walk from the root. */
struct last_folder {
    char path[PATH_MAX]; /* with its final slash */
    size_t length;
    size_t uses;
    int fd; /* or -1 */
};

struct stamp stamp_of(const struct stat *status)
{
    return (struct stamp){
        .mode = status->st_mode,
        .device = status->st_dev,
        .inode = status->st_ino,
        .size = (uint64_t)status->st_size,
        .mtime = status->st_mtim,
        .ctime = status->st_ctim,
    };
}

static bool matches(const struct stamp *stamp, const struct stat *status)
{
    /* What else such a folder holds made no difference to the build. */
    bool only_passed_through = stamp->mode == S_IFDIR && stamp->inode == 0;
    if (only_passed_through)
        return S_ISDIR(status->st_mode);

    struct stamp now = stamp_of(status);
    return memcmp(stamp, &now, sizeof now) == 0;
}

bool stamp_matches_fd(const struct stamp *stamp, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    return matches(stamp, &status);
}

/* As lstat, for an absolute path that is shorter than PATH_MAX. */
static int look_up(struct last_folder *folder, const char *path, struct stat *status)
{
    const char *name = strrchr(path, '/') + 1;
    size_t length = (size_t)(name - path);

    if (length != folder->length || memcmp(path, folder->path, length) != 0) {
        close_fd(&folder->fd);
        memcpy(folder->path, path, length);
        folder->path[length] = '\0';
        folder->length = length;
        folder->uses = 0;
    }

    folder->uses++;
    if (folder->uses == PATHS_BEFORE_OPENING && length > strlen("/"))
        folder->fd = open(folder->path, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (folder->fd < 0)
        return lstat(path, status);
    return fstatat(folder->fd, name, status, AT_SYMLINK_NOFOLLOW);
}

static bool holds(struct last_folder *folder, const struct stamp *stamp, const char *path)
{
    struct stat status;
    if (look_up(folder, path, &status) != 0)
        return stamp->error == (uint32_t)errno;
    return matches(stamp, &status);
}

/* Reads the stamp and the path at the start of the bytes. Returns their size, or 0 for damage. */
static size_t parse_stamp(const char *bytes, size_t size, struct stamp *stamp, const char **path)
{
    if (size <= sizeof *stamp)
        return 0;
    memcpy(stamp, bytes, sizeof *stamp);
    *path = bytes + sizeof *stamp;

    size_t room = MIN(size - sizeof *stamp, PATH_MAX);
    size_t length = strnlen(*path, room);
    if (length == room || **path != '/')
        return 0;
    return sizeof *stamp + length + 1;
}

bool stamps_hold(const char *bytes, size_t size, uint64_t count)
{
    struct last_folder folder = {.fd = -1};
    size_t done = 0;
    uint64_t held = 0;

    while (held < count && done < size) {
        struct stamp stamp;
        const char *path;
        size_t used = parse_stamp(bytes + done, size - done, &stamp, &path);
        if (used == 0 || !holds(&folder, &stamp, path))
            break;
        done += used;
        held++;
    }

    close_fd(&folder.fd);
    return held == count && done == size;
}

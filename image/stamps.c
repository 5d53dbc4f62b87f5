#include "image/stamps.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

/* Opening a folder pays off once this many paths in a row have been in it. */
#define RUN_TO_OPEN 3

/* The folder of the last path, so that its siblings need no walk from the root. */
struct run {
    char folder[PATH_MAX];
    size_t length;
    size_t count;
    int fd;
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
    struct stamp now = stamp_of(status);
    if (stamp->mode == S_IFDIR && stamp->inode == 0)
        return S_ISDIR(now.mode);
    return memcmp(stamp, &now, sizeof now) == 0;
}

bool stamp_matches_fd(const struct stamp *stamp, int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 && matches(stamp, &status);
}

static void end_run(struct run *run)
{
    if (run->fd >= 0)
        close(run->fd);
    run->fd = -1;
    run->count = 0;
}

static bool holds(struct run *run, const struct stamp *stamp, const char *path)
{
    size_t length = (size_t)(strrchr(path, '/') + 1 - path);
    if (length != run->length || memcmp(path, run->folder, length) != 0) {
        end_run(run);
        *(char *)mempcpy(run->folder, path, length) = '\0';
        run->length = length;
    }
    if (++run->count == RUN_TO_OPEN && length > 1)
        run->fd = open(run->folder, O_PATH | O_DIRECTORY | O_CLOEXEC);

    struct stat status;
    int result = run->fd < 0 ? lstat(path, &status)
                             : fstatat(run->fd, path + length, &status, AT_SYMLINK_NOFOLLOW);
    return result == 0 ? matches(stamp, &status) : stamp->error == (uint32_t)errno;
}

bool stamps_hold(const char *bytes, size_t size, uint64_t count)
{
    struct run run = {.fd = -1};
    struct stamp stamp;
    for (; count > 0 && size > sizeof stamp; count--) {
        memcpy(&stamp, bytes, sizeof stamp);
        const char *path = bytes + sizeof stamp;
        size_t length = strnlen(path, size - sizeof stamp);
        if (length == size - sizeof stamp || length >= PATH_MAX || path[0] != '/' ||
            !holds(&run, &stamp, path))
            break;
        bytes += sizeof stamp + length + 1;
        size -= sizeof stamp + length + 1;
    }
    end_run(&run);
    return count == 0 && size == 0;
}

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"

#define READ_CHUNK (64 * KIB)

/* Adds one call's result to *done. False if the transfer cannot go on. */
static bool advance(ssize_t result, size_t *done)
{
    if (result < 0)
        return errno == EINTR;
    if (result == 0) {
        errno = ENODATA;
        return false;
    }

    *done += (size_t)result;
    return true;
}

bool write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t result = write(fd, (const char *)bytes + done, size - done);
        if (result < 0 && errno == EAGAIN) {
            struct pollfd room = {.fd = fd, .events = POLLOUT};
            ppoll(&room, 1, NULL, NULL);
            continue;
        }
        if (!advance(result, &done))
            return false;
    }
    return true;
}

bool pwrite_all(int fd, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t result =
            pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (!advance(result, &done))
            return false;
    }
    return true;
}

bool read_exactly(int fd, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t result = read(fd, (char *)bytes + done, size - done);
        if (!advance(result, &done))
            return false;
    }
    return true;
}

bool pread_exactly(int fd, void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t result = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (!advance(result, &done))
            return false;
    }
    return true;
}

bool read_to_end(int fd, struct buffer *out, size_t limit)
{
    while (out->size <= limit) {
        char *room = buffer_reserve(out, READ_CHUNK);
        ssize_t result = TEMP_FAILURE_RETRY(read(fd, room, READ_CHUNK));

        /* Even with nothing read, so that the buffer ends in a NUL. */
        buffer_commit(out, (size_t)MAX(result, 0));
        if (result <= 0)
            return result == 0;
    }

    errno = EFBIG;
    return false;
}

bool read_path(const char *path, struct buffer *out, size_t limit)
{
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return false;
    return read_to_end(fd, out, limit);
}

int memory_file(const char *name, const void *bytes, size_t size)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -1;

    if (!pwrite_all(fd, bytes, size, 0))
        close_fd(&fd);
    return fd;
}

struct stat file_status(int fd)
{
    struct stat status = {0};
    syscall(SYS_fstat, fd, &status);
    return status;
}

bool is_same_file(struct stat a, struct stat b)
{
    return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

void close_fd(int *fd)
{
    if (*fd >= 0) {
        int cause = errno;
        close(*fd);
        errno = cause;
    }
    *fd = -1;
}

sigset_t signal_mask(int how, int number)
{
    sigset_t one, before;
    sigemptyset(&one);
    sigaddset(&one, number);
    pthread_sigmask(how, &one, &before);
    return before;
}

bool path_is_within(const char *path, const char *folder)
{
    /* The root is the one folder whose path ends in a slash. */
    size_t length = strlen(folder);
    if (length == 1)
        return true;

    if (strncmp(path, folder, length) != 0)
        return false;
    return path[length] == '\0' || path[length] == '/';
}

bool make_folders(const char *path, mode_t mode)
{
    /* A failure that matters, among the parents, shows when the folder itself is made. */
    CLEANUP(free_text) char *parent = xstrdup(path);
    for (char *at = parent; *at; at++) {
        if (*at != '/' || at == parent)
            continue;
        *at = '\0';
        mkdir(parent, mode);
        *at = '/';
    }

    if (mkdir(path, mode) == 0)
        return true;
    return errno == EEXIST;
}

#include "base/io.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"

/* Adds one call's result to *done. False if the transfer cannot go on. */
static bool advance(ssize_t result, size_t *done)
{
    if (result > 0)
        *done += (size_t)result;
    if (result == 0)
        errno = ENODATA;
    return result > 0 || errno == EINTR;
}

bool write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t result = write(fd, (const char *)bytes + done, size - done);
        if (result < 0 && errno == EAGAIN)
            ppoll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, NULL, NULL);
        else if (!advance(result, &done))
            return false;
    }
    return true;
}

bool pwrite_all(int fd, const void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;)
        if (!advance(pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done)),
                     &done))
            return false;
    return true;
}

bool read_exactly(int fd, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;)
        if (!advance(read(fd, (char *)bytes + done, size - done), &done))
            return false;
    return true;
}

bool pread_exactly(int fd, void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;)
        if (!advance(pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done)), &done))
            return false;
    return true;
}

bool read_to_end(int fd, struct buffer *out, size_t limit)
{
    const size_t chunk = 64 * KIB;
    while (out->size <= limit) {
        ssize_t result = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, chunk), chunk));
        buffer_commit(out, result > 0 ? (size_t)result : 0);
        if (result <= 0)
            return result == 0;
    }
    errno = EFBIG;
    return false;
}

bool read_path(const char *path, struct buffer *out, size_t limit)
{
    CLEANUP(close_fd) int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    return fd >= 0 && read_to_end(fd, out, limit);
}

int memory_file(const char *name, const void *bytes, size_t size)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && !pwrite_all(fd, bytes, size, 0))
        close_fd(&fd);
    return fd;
}

struct stat file_status(int fd)
{
    struct stat status = {0};
    syscall(SYS_fstat, fd, &status);
    return status;
}

void close_fd(int *fd)
{
    int cause = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = cause;
}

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

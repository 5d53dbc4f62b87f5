#include "base/io.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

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

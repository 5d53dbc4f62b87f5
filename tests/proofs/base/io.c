/*
 * The loops around read and write, for 255 bytes. A call may fail, or move only a part.
 *
 * Unwind: 4
 */
#include "tests/proofs/models/libc.h"
#include "tests/proofs/models/signals.h"

#include "base/io.c"

#define SIZE       255
#define END_OFFSET (1ULL << 40)

static char content[SIZE];
static bool has_reached_end;

static ssize_t move(const void *bytes, size_t size)
{
    CLAIM(is_writable(bytes, size) && bytes == content + (SIZE - size), "a call is for the rest");
    ssize_t moved = any_transfer(size);
    has_reached_end = moved == (ssize_t)size;
    return moved;
}

ssize_t write(int fd, const void *bytes, size_t size)
{
    return move(bytes, size);
}

ssize_t pwrite(int fd, const void *bytes, size_t size, off_t offset)
{
    REQUIRE((uint64_t)offset == END_OFFSET - size);
    return move(bytes, size);
}

ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    REQUIRE((uint64_t)offset == END_OFFSET - size);
    return move(bytes, size);
}

int ppoll(struct pollfd *watches, nfds_t count, const struct timespec *timeout, const sigset_t *set)
{
    REQUIRE(is_writable(watches, count * sizeof *watches));
    return ANY(int);
}

/*
 * Each stays within the caller's bytes, and succeeds only if it has got to their end.
 *
 * Without: `advance: *done += (size_t)result;`
 */
void prove_transfers(void)
{
    bool done;
    if (any_bool())
        done = write_all(ANY(int), content, SIZE);
    else if (any_bool())
        done = pwrite_all(ANY(int), content, SIZE, END_OFFSET - SIZE);
    else
        done = pread_exactly(ANY(int), content, SIZE, END_OFFSET - SIZE);

    if (done)
        CLAIM(has_reached_end, "the last byte has moved");
}

int close(int fd)
{
    REQUIRE(fd >= 0);
    return any_status();
}

long syscall(long number, ...)
{
    return any_status();
}

/*
 * A descriptor is closed once, and errno is kept.
 *
 * Without: `close_fd: errno = cause;`
 */
void prove_descriptors(void)
{
    int fd = ANY(int);
    file_status(fd);
    signal_mask(ANY(int), ANY(int));
    int cause = errno;

    close_fd(&fd);

    CLAIM(fd == -1 && errno == cause, "it is forgotten, and errno is as it was");
}

/* Descriptor tables, fcntl and locks. */
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "tests/linux/files.h"

CASE(duplicates)
{
    int fd = make_file("file", "abc");
    CHECK_EQ(fcntl(fd, F_DUPFD_CLOEXEC, 100), 100);
    CHECK_EQ(fcntl(fd, F_DUPFD, 100), 101);
    CHECK_EQ(dup2(100, 100), 100);
    CHECK_EQ(fcntl(100, F_GETFD), FD_CLOEXEC);
    CHECK_EQ(dup2(fd, 100), 100);
    CHECK_EQ(fcntl(100, F_GETFD), 0);
    CHECK_FAILS(dup3(fd, fd, 0), EINVAL);
    CHECK_FAILS(dup2(99, 100), EBADF);
    CHECK_OK(close(fd));
    CHECK_FAILS(close(fd), EBADF);
    CHECK_EQ(dup(100), fd);

    CHECK_OK(close_range(100, 100, CLOSE_RANGE_CLOEXEC));
    CHECK_OK(close_range(101, ~0U, 0));
    CHECK_EQ(fcntl(100, F_GETFD), FD_CLOEXEC);
    CHECK_FAILS(fcntl(101, F_GETFD), EBADF);
}

CASE(status_flags_are_shared)
{
    int fd = make_file("file", "abc"), copy = dup(fd), count;
    CHECK_OK(fcntl(fd, F_SETFL, O_APPEND | O_WRONLY));
    CHECK_OK(ioctl(fd, FIONBIO, &(int){1}));
    CHECK_EQ(fcntl(copy, F_GETFL), O_RDWR | O_APPEND | O_NONBLOCK | 0100000);
    CHECK_OK(ioctl(fd, FIONREAD, &count));
    CHECK_EQ(count, 3);
    CHECK(!isatty(fd) && errno == ENOTTY);
    CHECK_FAILS(fcntl(fd, 12345), EINVAL);
}

CASE(the_descriptor_limit)
{
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){40, 40}));
    CHECK_FAILS(dup2(0, 40), EBADF);
    CHECK_FAILS(fcntl(0, F_DUPFD, 40), EINVAL);
    while (CHECK_OK(dup(0)) < 39)
        continue;
    CHECK_FAILS(creat("file", 0600), EMFILE);
    CHECK_FAILS(access("file", F_OK), ENOENT);
}

CASE(path_descriptors)
{
    make_file("file", "abc");
    CHECK_OK(symlink("file", "link"));
    int fd = CHECK_OK(open("link", O_PATH | O_NOFOLLOW));
    struct stat status;
    char bytes[8];
    CHECK_OK(fstat(fd, &status));
    CHECK(S_ISLNK(status.st_mode));
    CHECK_EQ(readlinkat(fd, "", bytes, sizeof bytes), 4);
    fd = CHECK_OK(open("link", O_PATH));
    CHECK_FAILS(read(fd, bytes, 1), EBADF);
    CHECK_FAILS(fchmod(fd, 0600), EBADF);
    CHECK_EQ(fcntl(fd, F_GETFL), O_PATH);
    CHECK_STR(text_of(fd_path(fd)), "abc");
}

static int lock(int fd, int command, short type, off_t start, off_t size)
{
    return fcntl(fd, command, &(struct flock){.l_type = type, .l_start = start, .l_len = size});
}

/* The first lock from `start` on that would stop another open file from writing. */
static const char *lock_from(int fd, off_t start)
{
    static char text[64];
    struct flock found = {.l_type = F_WRLCK, .l_start = start};
    CHECK_OK(fcntl(fd, F_OFD_GETLK, &found));
    snprintf(text, sizeof text, "%c %ld+%ld", found.l_type == F_RDLCK ? 'r' : 'w', found.l_start,
             found.l_len);
    return found.l_type == F_UNLCK ? "none" : text;
}

CASE(ranges_split_and_join)
{
    int fd = make_file("file", ""), other = open("file", O_RDONLY);
    CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 0, 10));
    CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 20, -10));
    CHECK_STR(lock_from(other, 0), "w 0+20");
    CHECK_OK(lock(fd, F_SETLK, F_RDLCK, 5, 5));
    CHECK_OK(lock(fd, F_SETLK, F_UNLCK, 10, 5));
    CHECK_STR(lock_from(other, 0), "w 0+5");
    CHECK_STR(lock_from(other, 5), "r 5+5");
    CHECK_STR(lock_from(other, 10), "w 15+5");
    CHECK_OK(lock(other, F_OFD_SETLK, F_RDLCK, 5, 10));
    CHECK_FAILS(lock(other, F_OFD_SETLK, F_RDLCK, 5, 0), EAGAIN);
    CHECK_FAILS(lock(other, F_SETLK, F_WRLCK, 50, 1), EBADF);
    CHECK_FAILS(lock(fd, F_SETLK, F_WRLCK, -1, 1), EINVAL);

    /* Closing any descriptor drops the process's locks, but not an open file's. */
    close(dup(other));
    CHECK_STR(lock_from(other, 0), "none");
    CHECK_STR(lock_from(fd, 0), "r 5+10");
}

CASE(a_deadlock_is_refused)
{
    int fd = make_file("file", ""), ends[2];
    CHECK_OK(pipe(ends));
    CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 0, 1));
    pid_t child = CHECK_OK(fork());
    if (!child) {
        CHECK_OK(lock(fd, F_SETLK, F_WRLCK, 1, 1));
        CHECK_EQ(write(ends[1], "", 1), 1);
        _exit(lock(fd, F_SETLKW, F_WRLCK, 0, 1) ? errno : 0);
    }
    CHECK_EQ(read(ends[0], &(char){0}, 1), 1);
    /* Whichever of the two asks second is refused, and then lets the other through. */
    int error = lock(fd, F_SETLKW, F_WRLCK, 1, 1) ? errno : 0;
    close(fd);
    CHECK(error == 0 || error == EDEADLK);
    CHECK_EXITS(child, EDEADLK - error);
}

CASE(flock_belongs_to_the_open_file)
{
    int fd = make_file("file", ""), other = open("file", O_RDWR), copy = dup(fd);
    CHECK_OK(flock(fd, LOCK_SH));
    CHECK_OK(flock(other, LOCK_SH));
    CHECK_FAILS(flock(other, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    CHECK_OK(lock(other, F_OFD_SETLK, F_WRLCK, 0, 0));
    close(fd);
    CHECK_FAILS(flock(other, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    pid_t child = CHECK_OK(fork());
    close(copy);
    if (!child)
        _exit(flock(other, LOCK_EX));
    CHECK_EXITS(child, 0);
}

#include <poll.h>
#include <signal.h>
#include <sys/inotify.h>

#include "tests/linux/files.h"

/* Reads one event, whose name is shorter than 16 bytes, and gives its cookie. */
static unsigned expect(int fd, int watch, unsigned mask, const char *name)
{
    union {
        struct inotify_event event;
        char bytes[32];
    } buffer = {0};
    CHECK_OK(read(fd, &buffer, *name ? 32 : 16));
    CHECK_EQ(buffer.event.mask, mask);
    CHECK_EQ(buffer.event.wd, watch);
    CHECK_STR(buffer.event.name, name);
    return buffer.event.cookie;
}

CASE(a_folder_reports_its_entries)
{
    int fd = CHECK_OK(inotify_init1(IN_NONBLOCK));
    int watch = CHECK_OK(inotify_add_watch(fd, ".", IN_ALL_EVENTS));
    CHECK_EQ(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0), 0);
    int file = make_file("file", "a");
    CHECK_EQ(write(file, "b", 1), 1);
    close(file);
    CHECK_OK(chmod("file", 0600));
    CHECK_OK(rename("file", "moved"));
    CHECK_OK(unlink("moved"));
    CHECK_OK(mkdir("folder", 0700));

    CHECK_EQ(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0), 1);
    CHECK_FAILS(read(fd, (char[16]){0}, 16), EINVAL);
    expect(fd, watch, IN_CREATE, "file");
    expect(fd, watch, IN_OPEN, "file");
    expect(fd, watch, IN_MODIFY, "file");
    expect(fd, watch, IN_CLOSE_WRITE, "file");
    expect(fd, watch, IN_ATTRIB, "file");
    unsigned cookie = expect(fd, watch, IN_MOVED_FROM, "file");
    CHECK_EQ(expect(fd, watch, IN_MOVED_TO, "moved"), cookie);
    expect(fd, watch, IN_DELETE, "moved");
    expect(fd, watch, IN_CREATE | IN_ISDIR, "folder");
    CHECK_FAILS(read(fd, (char[64]){0}, 64), EAGAIN);
}

CASE(a_watch_ends_with_its_file)
{
    close(make_file("file", ""));
    int fd = CHECK_OK(inotify_init1(IN_NONBLOCK));
    CHECK_FAILS(inotify_add_watch(fd, "file", IN_MODIFY | IN_ONLYDIR), ENOTDIR);
    int watch = CHECK_OK(inotify_add_watch(fd, "file", IN_MOVE_SELF));
    CHECK_EQ(inotify_add_watch(fd, "file", IN_DELETE_SELF | IN_MASK_ADD), watch);
    CHECK_OK(rename("file", "moved"));
    CHECK_OK(unlink("moved"));
    expect(fd, watch, IN_MOVE_SELF, "");
    expect(fd, watch, IN_DELETE_SELF, "");
    expect(fd, watch, IN_IGNORED, "");
    CHECK_FAILS(inotify_rm_watch(fd, watch), EINVAL);
}

CASE(a_single_shot)
{
    int fd = CHECK_OK(inotify_init1(IN_NONBLOCK));
    int watch = CHECK_OK(inotify_add_watch(fd, ".", IN_CREATE | IN_ONESHOT));
    make_file("one", "");
    make_file("two", "");
    expect(fd, watch, IN_CREATE, "one");
    expect(fd, watch, IN_IGNORED, "");
}

CASE(the_older_way_sends_a_signal)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGIO);
    CHECK_OK(sigprocmask(SIG_BLOCK, &wanted, NULL));
    int fd = CHECK_OK(open(".", O_RDONLY));
    CHECK_OK(fcntl(fd, F_NOTIFY, DN_CREATE));
    CHECK_EQ(fcntl(fd, F_GETOWN), getpid());
    make_file("one", "");
    CHECK_EQ(sigtimedwait(&wanted, NULL, &(struct timespec){0}), SIGIO);
    make_file("two", "");
    CHECK_OK(fcntl(fd, F_NOTIFY, DN_CREATE));
    close(fd);
    make_file("three", "");
    CHECK_FAILS(sigtimedwait(&wanted, NULL, &(struct timespec){0}), EAGAIN);
}

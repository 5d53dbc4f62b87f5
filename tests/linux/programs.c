/* The files of programs that are running. */
#include <fcntl.h>
#include <signal.h>
#include <sys/sendfile.h>

#include "tests/linux/check.h"

HELPER(announce_and_wait)
{
    CHECK_EQ(write(STDOUT_FILENO, "", 1), 1);
    pause();
}

static void copy_self(const char *path)
{
    int from = CHECK_OK(open("/proc/self/exe", O_RDONLY)), to = CHECK_OK(creat(path, 0755));
    while (CHECK_OK(sendfile(to, from, NULL, INT_MAX)))
        continue;
    CHECK_OK(close(to));
}

CASE(a_running_program_cannot_be_overwritten)
{
    int ends[2];
    copy_self("copy");
    CHECK_OK(pipe(ends));
    pid_t child = CHECK_OK(fork());
    if (!child) {
        dup2(ends[1], STDOUT_FILENO);
        CHECK_OK(execl("copy", "copy", "announce_and_wait", NULL));
    }
    CHECK_EQ(read(ends[0], &(char){0}, 1), 1);

    CHECK_FAILS(open("copy", O_WRONLY), ETXTBSY);
    CHECK_FAILS(open("copy", O_RDONLY | O_TRUNC), ETXTBSY);
    CHECK_FAILS(truncate("copy", 0), ETXTBSY);
    CHECK_OK(kill(child, SIGKILL));
    CHECK_DIES(child, SIGKILL);
    CHECK_OK(open("copy", O_WRONLY));
}

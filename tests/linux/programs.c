/* The files of programs: while they run, and with set-id bits. */
#include <fcntl.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>

#include "tests/linux/files.h"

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

/* Exits with 1 for root's user id, 2 for its group id, and 4 if it is told to be wary. */
HELPER(report_ids)
{
    exit((geteuid() == 0) | (getegid() == 0) << 1 | (getauxval(AT_SECURE) != 0) << 2);
}

static pid_t start_copy(void)
{
    pid_t child = CHECK_OK(fork());
    if (!child)
        CHECK_OK(execl("copy", "copy", "report_ids", NULL));
    return child;
}

CASE(set_id_bits_give_the_owners_ids)
{
    /* For another user, the bits change nothing. */
    int raised = geteuid() == 0 ? 7 : 0;
    copy_self("copy");
    CHECK_OK(chmod("copy", 06755));
    leave_root();

    CHECK_EXITS(start_copy(), raised);
    CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    CHECK_EXITS(start_copy(), 0);
}

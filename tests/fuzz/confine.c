#include "tests/fuzz/confine.h"

#include <glob.h>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

static void give_up_root(void)
{
    REQUIRE(setgroups(0, NULL) == 0);
    REQUIRE(setgid(CONFINED_ID) == 0);
    REQUIRE(setuid(CONFINED_ID) == 0);

    /* A change of user clears this, and LeakSanitizer needs it to look at the process. */
    REQUIRE(prctl(PR_SET_DUMPABLE, 1) == 0);
}

/* The kernel holds all of a user's threads against the cap on processes. */
static rlim_t count_own_threads(void)
{
    glob_t threads;
    REQUIRE(glob("/proc/[0-9]*/task/*", GLOB_NOSORT, NULL, &threads) == 0);

    rlim_t count = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        struct stat status;
        if (stat(threads.gl_pathv[i], &status) == 0 && status.st_uid == getuid())
            count++;
    }
    globfree(&threads);
    return count;
}

static void cap(__rlimit_resource_t resource, rlim_t most)
{
    struct rlimit limit;
    REQUIRE(getrlimit(resource, &limit) == 0);
    most = MIN(most, limit.rlim_max);
    REQUIRE(setrlimit(resource, &(struct rlimit){most, most}) == 0);
}

void confine(uint64_t cpu_seconds)
{
    if (geteuid() == 0)
        give_up_root();
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);

    cap(RLIMIT_CPU, cpu_seconds);
    cap(RLIMIT_NPROC, count_own_threads() + CONFINED_THREADS);
    cap(RLIMIT_FSIZE, CONFINED_FILE_SIZE);
    cap(RLIMIT_CORE, 0);
}

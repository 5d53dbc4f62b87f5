#include "tests/fuzz/lifetime.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <sanitizer/common_interface_defs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

#define FDS_IN_USE_MAX 64 /* by whoever runs the target */
#define BLOCKS_MAX     (1 << 18)

/* gcc has no header for it. */
int __sanitizer_install_malloc_and_free_hooks(void (*made)(const volatile void *, size_t),
                                              void (*freed)(const volatile void *));

static const volatile void *blocks[BLOCKS_MAX];
static size_t block_count;
static bool tracking;
static int streams[3], start_folder, first_fd;
static char folder[PATH_MAX];
static sigset_t mask;

static void note_block(const volatile void *block, size_t size)
{
    (void)size;
    if (tracking && block_count < BLOCKS_MAX)
        blocks[block_count++] = block;
}

static void forget_block(const volatile void *block)
{
    for (size_t i = block_count; tracking && i-- > 0;) {
        if (blocks[i] == block) {
            blocks[i] = blocks[--block_count];
            return;
        }
    }
}

static void prepare_once(void)
{
    for (int i = 0; i < 3; i++)
        streams[i] = fcntl(i, F_DUPFD, FIRST_OWN_FD);
    int here = open(".", O_PATH);
    start_folder = fcntl(here, F_DUPFD, FIRST_OWN_FD);
    __sanitizer_set_report_fd((void *)(intptr_t)streams[STDERR_FILENO]); /* NOLINT */
    /* With the gaps filled, whatever is opened later has a higher number. */
    for (int fd = 0; fd < FDS_IN_USE_MAX; fd++)
        first_fd = fcntl(fd, F_GETFD) < 0 ? first_fd : fd + 1;
    for (int fd = 0; fd < first_fd; fd++)
        REQUIRE(fcntl(fd, F_GETFD) >= 0 || dup2(start_folder, fd) == fd);
    /* libc keeps what it allocates for these, so that must come before any is tracked. */
    gmtime_r(&(time_t){0}, &(struct tm){0});
    signal(SIGPIPE, SIG_IGN);
    unsetenv("XDG_STATE_HOME");
    setenv("HOME", "/proc/self/cwd", true);
    REQUIRE(__sanitizer_install_malloc_and_free_hooks(note_block, forget_block));
}

void lifetime_begin(void)
{
    if (!first_fd)
        prepare_once();
    snprintf(folder, sizeof folder, "%s/cordon-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    REQUIRE(mkdtemp(folder) && chdir(folder) == 0);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        REQUIRE(dup2(file_of((struct input){0}), fd) == fd);
    tracking = true;
}

void lifetime_restore_streams(void)
{
    for (int i = 0; first_fd && i < 3; i++)
        dup2(streams[i], i);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

void lifetime_end(void)
{
    tracking = false;
    while (block_count)
        free((void *)blocks[--block_count]);
    lifetime_restore_streams();
    close_range((unsigned)first_fd, ~0U, 0);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    REQUIRE(fchdir(start_folder) == 0 && nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
}

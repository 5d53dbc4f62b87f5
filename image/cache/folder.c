#include "image/cache/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/keys.h"

struct cached_name cached_name(const struct digest *key, const char *suffix)
{
    const size_t digits = 2 * sizeof *key;
    struct cached_name name;
    text_hex(name.text, key, sizeof *key);
    snprintf(name.text + digits, sizeof name.text - digits, "%s", suffix);
    return name;
}

const char *cached_sibling(struct pool *pool, const char *name, const char *suffix)
{
    return pool_printf(pool, "%.*s%s", (int)strcspn(name, "."), name, suffix);
}

bool cached_commit(struct draft *draft, const char *name, struct error *error)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {0}};
    if (futimens(draft->fd, times) != 0)
        return fail_errno(error, "cannot store %s", name);
    return draft_commit(draft, name, error);
}

int cached_open(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status = file_status(fd);

    /* A file system that cannot hold the year 1970 gives its own earliest, 1980. */
    const time_t year_1981 = 347155200;
    if (!S_ISREG(status.st_mode) || status.st_mtime >= year_1981) {
        close_fd(&fd);
        return -1;
    }

    /* Many file systems record no reads. An hour's precision keeps most uses free of a write. */
    if (time(NULL) - status.st_atime > 3600)
        futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}});
    return fd;
}

bool cached_link(int fd, int folder, const char *name)
{
    CLEANUP(free_text) char *self = xasprintf("/proc/self/fd/%d", fd);
    unlinkat(folder, name, 0);
    return linkat(AT_FDCWD, self, folder, name, AT_SYMLINK_FOLLOW) == 0;
}

static bool ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    return length >= strlen(suffix) && strcmp(text + length - strlen(suffix), suffix) == 0;
}

void cached_list(struct pool *pool, int folder, const char *suffix, struct list *files)
{
    DIR *stream = fdopendir(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!stream)
        return;

    for (const struct dirent *entry = readdir(stream); entry; entry = readdir(stream)) {
        struct stat status;
        if (entry->d_name[0] == '.' || !ends_with(entry->d_name, suffix))
            continue;
        if (fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        if (!S_ISREG(status.st_mode))
            continue;

        struct cached_file *file = pool_new(pool, sizeof *file);
        file->folder = folder;
        file->name = pool_printf(pool, "%s", entry->d_name);
        file->size = (uint64_t)status.st_size;
        file->used = status.st_atim;
        list_add(files, file);
    }
    closedir(stream);
}

static int compare_last_use(const void *left, const void *right)
{
    const struct cached_file *a = *(void *const *)left;
    const struct cached_file *b = *(void *const *)right;
    if (a->used.tv_sec != b->used.tv_sec)
        return a->used.tv_sec < b->used.tv_sec ? 1 : -1;
    return (int)(b->used.tv_nsec - a->used.tv_nsec);
}

void cached_sort_newest_first(struct list *files)
{
    if (files->count > 1)
        qsort(files->items, files->count, sizeof(void *), compare_last_use);
}

/* Each key locks one byte of one empty file, so no lock leaves a file behind. */
int cached_take_turn(const struct digest *key)
{
    struct error unused;
    CLEANUP(close_fd) int folder = cache_open_folder("locks", &unused);
    int fd = openat(folder, "builds", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return -1;

    uint64_t place;
    memcpy(&place, key, sizeof place);
    struct flock byte = {.l_type = F_WRLCK, .l_start = (off_t)(place >> 2), .l_len = 1};
    if (fcntl(fd, F_OFD_SETLK, &byte) == 0)
        return fd;

    if (errno == EAGAIN && isatty(STDERR_FILENO))
        say("waiting for another cordon, which is making the same image");
    if (TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &byte)) != 0)
        close_fd(&fd);
    return fd;
}

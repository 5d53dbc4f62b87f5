/*
 * Every path that a build looks at gets a struct host_file, with a stamp, which is kept until the
 * build ends. Looking needs no permission, since it tells a spec nothing. Reading and listing do,
 * and check_allowed is the one place that gives it. A file is opened by its real path, with no link
 * followed, and is read only while it still has its stamp.
 */
#include "image/build/host.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "image/build/packaged.h"

/* Two changes this close together may get the same time: a clock tick, with room to spare. */
#define FINE_TICK_NS   (20 * NS_PER_MS)
#define COARSE_TICK_NS (3 * NS_PER_SECOND) /* where a file system keeps only seconds */

static const char *const software_folders[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc/alternatives",
};

/* The first of the folders that holds the path, or NULL. */
static const char *find_holder(const struct list *folders, const char *path)
{
    for (size_t i = 0; i < folders->count; i++)
        if (path_is_within(path, folders->items[i]))
            return folders->items[i];
    return NULL;
}

bool host_allows(const struct host *host, const char *path)
{
    for (size_t i = 0; i < ARRAY_COUNT(software_folders); i++)
        if (path_is_within(path, software_folders[i]))
            return true;
    if (find_holder(&host->allowed, path))
        return true;

    bool is_beside_spec = host->spec_folder && path_is_within(path, host->spec_folder);
    return is_beside_spec && !find_holder(&host->withheld, path);
}

static bool check_allowed(struct host *host, const struct host_file *file, struct error *error)
{
    /* Guard: source-folders */
    if (host_allows(host, file->path))
        return true;
    if (packaged_allows(host, file))
        return true;

    const char *withheld = find_holder(&host->withheld, file->path);
    if (withheld)
        return fail(error,
                    "%s is not lent to a spec, since it holds more than one task's files. Give the "
                    "spec and its files a folder of their own or, if the task may have it, add "
                    "--source %s",
                    withheld, file->path);

    const char *folder = file->path;
    if (!S_ISDIR(file->stamp.mode))
        folder = path_folder(host->pool, file->path);
    return fail(error,
                "%s is outside the spec's folder and the system's software folders. If the task "
                "may have it, add --source %s",
                file->path, folder);
}

static int open_real(const char *path, int flags)
{
    struct open_how how = {
        .flags = (unsigned)(flags | O_NOFOLLOW | O_CLOEXEC),
        .resolve = RESOLVE_NO_SYMLINKS,
    };
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

static bool is_recent(const struct stamp *stamp)
{
    uint64_t tick = stamp->ctime.tv_nsec ? FINE_TICK_NS : COARSE_TICK_NS;
    uint64_t changed =
        (uint64_t)stamp->ctime.tv_sec * NS_PER_SECOND + (uint64_t)stamp->ctime.tv_nsec;
    uint64_t now = clock_ns(CLOCK_REALTIME);

    /* A file server's clock may be ahead of ours. */
    return MAX(now, changed) - MIN(now, changed) < tick;
}

static struct stamp stamp_fd(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return (struct stamp){.error = (uint32_t)errno};
    return stamp_of(&status);
}

/* A stamp proves that nothing changed later only if it is older than a tick, so wait for that. */
static void settle(struct host *host, int fd, struct stamp *stamp)
{
    if (host->unsettled || !is_recent(stamp))
        return;
    struct timespec tick = timespec_from_ns(FINE_TICK_NS);
    nanosleep(&tick, NULL);
    *stamp = stamp_fd(fd);
    host->unsettled = is_recent(stamp);
}

static void read_target(struct host *host, struct host_file *link, int fd)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(fd, "", target, sizeof target);
    if (length < 0)
        link->stamp = (struct stamp){.error = (uint32_t)errno};
    else
        link->target = pool_printf(host->pool, "%.*s", (int)length, target);
}

static void examine(struct host *host, struct host_file *file)
{
    CLEANUP(close_fd) int fd = open_real(file->path, O_PATH);
    if (fd < 0) {
        file->stamp.error = (uint32_t)errno;
        return;
    }

    /* A folder's times matter only once it is listed. */
    file->stamp = stamp_fd(fd);
    if (S_ISDIR(file->stamp.mode))
        file->stamp = (struct stamp){.mode = S_IFDIR};
    else
        settle(host, fd, &file->stamp);

    if (S_ISLNK(file->stamp.mode))
        read_target(host, file, fd);
}

/* Paths of one folder come together, which is the order that stamps are checked fastest in. */
static int compare_files(const void *left, const void *right)
{
    const char *a = ((const struct host_file *)left)->path;
    const char *b = ((const struct host_file *)right)->path;
    ptrdiff_t a_folder_length = path_name(a) - a;
    ptrdiff_t b_folder_length = path_name(b) - b;

    if (a_folder_length != b_folder_length)
        return a_folder_length < b_folder_length ? -1 : 1;
    return strcmp(a, b);
}

static struct host_file *look(struct host *host, const char *path)
{
    const struct host_file wanted = {.path = path};
    struct host_file **found = tfind(&wanted, &host->seen, compare_files);
    if (found)
        return *found;

    struct host_file *file = pool_new(host->pool, sizeof *file);
    file->path = path;
    examine(host, file);
    if (!tsearch(file, &host->seen, compare_files))
        host->unsettled = true; /* its stamp would be missing */
    return file;
}

static struct host_file *refuse(int cause)
{
    errno = cause;
    return NULL;
}

/* The following of one path, and of the links on its way. */
struct lookup {
    struct host *host;
    struct list *route; /* or NULL */
    unsigned links;
};

static struct host_file *follow_path(struct lookup *lookup, struct host_file *at, const char *path);

static struct host_file *follow_name(struct lookup *lookup, struct host_file *folder,
                                     const char *name)
{
    struct pool *pool = lookup->host->pool;
    if (folder->stamp.error)
        return refuse((int)folder->stamp.error);
    if (!S_ISDIR(folder->stamp.mode))
        return refuse(ENOTDIR);
    if (strcmp(name, ".") == 0)
        return folder;

    /* The folder's path is real, so its parent can be read off the text. */
    bool goes_up = strcmp(name, "..") == 0;
    const char *path =
        goes_up ? path_folder(pool, folder->path) : path_join(pool, folder->path, name);
    struct host_file *next = look(lookup->host, path);
    if (next->stamp.error)
        return refuse((int)next->stamp.error);

    if (lookup->route && (next->target || S_ISDIR(next->stamp.mode)))
        list_add(lookup->route, next);
    if (!next->target)
        return next;

    lookup->links++;
    if (lookup->links > LINKS_MAX)
        return refuse(ELOOP);
    return follow_path(lookup, folder, next->target);
}

static struct host_file *follow_path(struct lookup *lookup, struct host_file *at, const char *path)
{
    if (path[0] == '/')
        at = look(lookup->host, "/");

    struct list names = pool_words(lookup->host->pool, path, "/");
    for (size_t i = 0; at && i < names.count; i++)
        at = follow_name(lookup, at, names.items[i]);
    return at;
}

struct host_file *host_resolve(struct host *host, const char *path, struct list *route)
{
    if (strlen(path) >= PATH_MAX)
        return refuse(ENAMETOOLONG);

    struct lookup lookup = {.host = host, .route = route};
    return follow_path(&lookup, look(host, "/"), path);
}

static int compare_entries(const void *a, const void *b)
{
    return compare_files(*(void *const *)a, *(void *const *)b);
}

/* Sets errno on failure. */
static bool read_entries(struct host *host, const char *folder, DIR *stream, struct list *entries)
{
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry)
            return errno == 0;

        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            list_add(entries, look(host, path_join(host->pool, folder, entry->d_name)));
    }
}

bool host_list_own(struct host *host, struct host_file *folder, struct list *entries,
                   struct error *error)
{
    int fd = open_real(folder->path, O_RDONLY | O_DIRECTORY);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return fail_errno(error, "cannot list %s", folder->path);

    /* The stamp comes before the names, so a name that is added later changes it. */
    if (!folder->listed) {
        folder->stamp = stamp_fd(fd);
        settle(host, fd, &folder->stamp);
        folder->listed = true;
    }

    bool listed = read_entries(host, folder->path, stream, entries);
    if (!listed)
        error_set(error, true, "cannot list %s", folder->path);
    closedir(stream);

    if (entries->count > 1)
        qsort(entries->items, entries->count, sizeof(void *), compare_entries);
    return listed;
}

bool host_list(struct host *host, struct host_file *folder, struct list *entries,
               struct error *error)
{
    if (!check_allowed(host, folder, error))
        return false;
    return host_list_own(host, folder, entries, error);
}

bool host_check_unchanged(const struct host_file *file, int fd, struct error *error)
{
    if (!stamp_matches_fd(&file->stamp, fd))
        return fail(error, "%s changed during the build: try again", file->path);
    return true;
}

static int open_regular(const struct host_file *file, struct error *error)
{
    if (!S_ISREG(file->stamp.mode)) {
        error_set(error, false, "%s is not a regular file", file->path);
        return -1;
    }

    /* It may have become a FIFO or a terminal since it was looked at. */
    int fd = open_real(file->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        error_set(error, true, "cannot read %s", file->path);
    else if (!host_check_unchanged(file, fd, error))
        close_fd(&fd);
    return fd;
}

int host_open(struct host *host, const struct host_file *file, struct error *error)
{
    if (!check_allowed(host, file, error))
        return -1;
    return open_regular(file, error);
}

bool host_read_own(struct host *host, const char *path, size_t limit, struct buffer *out,
                   struct error *error)
{
    const struct host_file *file = host_resolve(host, path, NULL);
    if (!file)
        return fail_errno(error, "cannot read %s", path);
    if (file->stamp.size > limit)
        return fail(error, "%s is above the limit of %llu KiB", path, limit / KIB);

    CLEANUP(close_fd) int fd = open_regular(file, error);
    if (fd < 0)
        return false;
    if (!read_to_end(fd, out, out->size + limit))
        return fail_errno(error, "cannot read %s", path);
    return host_check_unchanged(file, fd, error);
}

bool host_read(struct host *host, const char *path, size_t limit, struct buffer *out,
               struct error *error)
{
    const struct host_file *file = host_resolve(host, path, NULL);
    if (!file)
        return fail_errno(error, "cannot read %s", path);
    if (!check_allowed(host, file, error))
        return false;
    return host_read_own(host, file->path, limit, out, error);
}

static void collect(const void *slot, VISIT visit, void *files)
{
    if (visit == postorder || visit == leaf)
        list_add(files, *(void *const *)slot);
}

uint64_t host_write_stamps(const struct host *host, struct buffer *out)
{
    struct list files = {0};
    twalk_r(host->seen, collect, &files);
    size_t count = files.count;
    for (size_t i = 0; i < count; i++) {
        const struct host_file *file = files.items[i];
        buffer_append(out, &file->stamp, sizeof file->stamp);
        buffer_append(out, file->path, strlen(file->path) + 1);
    }
    list_free(&files);
    return count;
}

static void leave_to_pool(void *file)
{
    (void)file;
}

void host_free(struct host *host)
{
    tdestroy(host->seen, leave_to_pool);
    list_free(&host->allowed);
    list_free(&host->withheld);
}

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
    return MAX(now, changed) - MIN(now, changed) < tick;
}

static struct stamp stamp_fd(int fd)
{
    struct stat status;
    return fstat(fd, &status) == 0 ? stamp_of(&status) : (struct stamp){.error = (uint32_t)errno};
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

static void examine(struct host *host, struct host_file *file)
{
    int fd = open_real(file->path, O_PATH);
    if (fd < 0) {
        file->stamp.error = (uint32_t)errno;
        return;
    }
    file->stamp = stamp_fd(fd);
    if (S_ISDIR(file->stamp.mode))
        file->stamp = (struct stamp){.mode = S_IFDIR};
    else
        settle(host, fd, &file->stamp);
    if (S_ISLNK(file->stamp.mode)) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(fd, "", target, sizeof target);
        if (length < 0)
            file->stamp = (struct stamp){.error = (uint32_t)errno};
        else
            file->target = pool_printf(host->pool, "%.*s", (int)length, target);
    }
    close(fd);
}

/* By folder and then by name, which is the order that stamps are checked fastest in. */
static int compare_files(const void *left, const void *right)
{
    const char *a = ((const struct host_file *)left)->path;
    const char *b = ((const struct host_file *)right)->path;
    size_t a_folder = (size_t)(path_name(a) - a), b_folder = (size_t)(path_name(b) - b);
    return a_folder == b_folder ? strcmp(a, b) : a_folder < b_folder ? -1 : 1;
}

static struct host_file *look(struct host *host, const char *path)
{
    struct host_file **found = tfind(&(struct host_file){.path = path}, &host->seen, compare_files);
    if (found)
        return *found;
    struct host_file *file = pool_new(host->pool, sizeof *file);
    file->path = path;
    examine(host, file);
    if (!tsearch(file, &host->seen, compare_files))
        host->unsettled = true;
    return file;
}

static struct host_file *refuse(int cause)
{
    errno = cause;
    return NULL;
}

static struct host_file *follow(struct host *host, struct host_file *at, const char *path,
                                struct list *route, unsigned *links)
{
    struct list names = {0};
    pool_split(host->pool, path, "/", &names);
    pool_keep(host->pool, names.items);
    if (path[0] == '/')
        at = look(host, "/");
    for (size_t i = 0; at && i < names.count; i++) {
        const char *name = names.items[i];
        if (!S_ISDIR(at->stamp.mode))
            return refuse(at->stamp.error ? (int)at->stamp.error : ENOTDIR);
        if (strcmp(name, ".") == 0)
            continue;
        struct host_file *next =
            look(host, strcmp(name, "..") == 0 ? path_folder(host->pool, at->path)
                                               : path_join(host->pool, at->path, name));
        if (next->stamp.error)
            return refuse((int)next->stamp.error);
        if (route && (next->target || S_ISDIR(next->stamp.mode)))
            list_add(route, next);
        if (next->target && ++*links > LINKS_MAX)
            return refuse(ELOOP);
        at = next->target ? follow(host, at, next->target, route, links) : next;
    }
    return at;
}

struct host_file *host_resolve(struct host *host, const char *path, struct list *route)
{
    unsigned links = 0;
    if (strlen(path) >= PATH_MAX)
        return refuse(ENAMETOOLONG);
    return follow(host, look(host, "/"), path, route, &links);
}

static int compare_entries(const void *a, const void *b)
{
    return compare_files(*(void *const *)a, *(void *const *)b);
}

bool host_list_own(struct host *host, struct host_file *folder, struct list *entries,
                   struct error *error)
{
    int fd = open_real(folder->path, O_RDONLY | O_DIRECTORY);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return fail_errno(error, "cannot list %s", folder->path);
    if (!folder->listed) {
        folder->stamp = stamp_fd(fd);
        settle(host, fd, &folder->stamp);
        folder->listed = true;
    }
    const struct dirent *entry;
    while (errno = 0, (entry = readdir(stream)))
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            list_add(entries, look(host, path_join(host->pool, folder->path, entry->d_name)));
    bool ok = errno == 0 || fail_errno(error, "cannot list %s", folder->path);
    closedir(stream);
    if (entries->count > 1)
        qsort(entries->items, entries->count, sizeof(void *), compare_entries);
    return ok;
}

bool host_list(struct host *host, struct host_file *folder, struct list *entries,
               struct error *error)
{
    return check_allowed(host, folder, error) && host_list_own(host, folder, entries, error);
}

bool host_check_unchanged(const struct host_file *file, int fd, struct error *error)
{
    return stamp_matches_fd(&file->stamp, fd) ||
           fail(error, "%s changed during the build: try again", file->path);
}

static int open_regular(const struct host_file *file, struct error *error)
{
    if (!S_ISREG(file->stamp.mode)) {
        error_set(error, false, "%s is not a regular file", file->path);
        return -1;
    }
    int fd = open_real(file->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) {
        error_set(error, true, "cannot read %s", file->path);
    } else if (!host_check_unchanged(file, fd, error)) {
        close(fd);
        return -1;
    }
    return fd;
}

int host_open(struct host *host, const struct host_file *file, struct error *error)
{
    return check_allowed(host, file, error) ? open_regular(file, error) : -1;
}

bool host_read_own(struct host *host, const char *path, size_t limit, struct buffer *out,
                   struct error *error)
{
    const struct host_file *file = host_resolve(host, path, NULL);
    if (!file)
        return fail_errno(error, "cannot read %s", path);
    if (file->stamp.size > limit)
        return fail(error, "%s is above the limit of %llu KiB", path, limit / KIB);
    int fd = open_regular(file, error);
    if (fd < 0)
        return false;
    bool ok = read_to_end(fd, out, out->size + limit) ? host_check_unchanged(file, fd, error)
                                                      : fail_errno(error, "cannot read %s", path);
    close(fd);
    return ok;
}

bool host_read(struct host *host, const char *path, size_t limit, struct buffer *out,
               struct error *error)
{
    const struct host_file *file = host_resolve(host, path, NULL);
    if (!file)
        return fail_errno(error, "cannot read %s", path);
    return check_allowed(host, file, error) && host_read_own(host, file->path, limit, out, error);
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

#include "clients/oci/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <mntent.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/process.h"
#include "image/build/pool.h"

#define CGROUP_ROOT "/sys/fs/cgroup"
#define OWN_GROUP   "/cordon" /* where a relative path starts */

#define UNIT_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
#define SCOPE_WAIT_MS   30000

/* Version 2 has one hierarchy, and version 1 has one for each controller. */
static struct list find_hierarchies(struct pool *pool)
{
    struct list folders = {0};
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    if (!mounts)
        return folders;

    for (const struct mntent *mount = getmntent(mounts); mount; mount = getmntent(mounts)) {
        bool is_cgroup =
            strcmp(mount->mnt_type, "cgroup") == 0 || strcmp(mount->mnt_type, "cgroup2") == 0;
        if (!is_cgroup || !path_is_within(mount->mnt_dir, CGROUP_ROOT))
            continue;

        /* A later mount may have hidden it. */
        const char *folder = pool_printf(pool, "%s", mount->mnt_dir);
        if (access(path_join(pool, folder, "cgroup.procs"), F_OK) == 0)
            list_add(&folders, folder);
    }
    endmntent(mounts);
    pool_keep(pool, folders.items);
    return folders;
}

/* From the top of a hierarchy, with no way out of it. */
static const char *normal_group(struct pool *pool, const char *path)
{
    return pool_printf(pool, "%s%s", *path == '/' ? "" : OWN_GROUP, path_normal(pool, path));
}

/* Empty if there is no such file. */
static const char *read_setting(struct pool *pool, const char *group, const char *name)
{
    struct buffer text = {0};
    bool was_read = read_path(path_join(pool, group, name), &text, 64 * KIB);
    pool_keep(pool, text.data);
    return was_read ? text.data : "";
}

static bool write_setting(struct pool *pool, const char *group, const char *name, const char *value)
{
    CLEANUP(close_fd) int fd = open(path_join(pool, group, name), O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write_all(fd, value, strlen(value));
}

/* In version 2 a group has only the controllers that its parent passes down. Not all can be. */
static void pass_controllers_down(struct pool *pool, const char *parent)
{
    struct list names = pool_words(pool, read_setting(pool, parent, "cgroup.controllers"), " \n");
    for (size_t i = 0; i < names.count; i++) {
        const char *request = pool_printf(pool, "+%s", (const char *)names.items[i]);
        write_setting(pool, parent, "cgroup.subtree_control", request);
    }
}

/* In version 1 a new cpuset has no CPU and no memory, and takes no process until it has both. */
static void inherit_cpuset(struct pool *pool, const char *parent, const char *group)
{
    static const char *const names[] = {"cpuset.cpus", "cpuset.mems"};
    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        if (strcmp(read_setting(pool, group, names[i]), "\n") == 0)
            write_setting(pool, group, names[i], read_setting(pool, parent, names[i]));
}

static bool join_in(struct pool *pool, const char *hierarchy, const char *path, pid_t pid,
                    struct error *error)
{
    const char *group = hierarchy;
    struct list names = pool_words(pool, path, "/");
    for (size_t i = 0; i < names.count; i++) {
        const char *parent = group;
        group = path_join(pool, parent, names.items[i]);

        pass_controllers_down(pool, parent);
        if (mkdir(group, 0755) != 0 && errno != EEXIST)
            return fail_errno(error, "cannot make the cgroup %s", group);
        inherit_cpuset(pool, parent, group);
    }

    if (!write_setting(pool, group, "cgroup.procs", pool_printf(pool, "%d", pid)))
        return fail_errno(error, "cannot enter the cgroup %s", group);
    return true;
}

bool cgroup_join(const char *path, pid_t pid, struct error *error)
{
    CLEANUP(pool_free) struct pool pool = {0};
    struct list hierarchies = find_hierarchies(&pool);
    if (hierarchies.count == 0)
        return fail(error, "linux.cgroupsPath is set, and no cgroup is mounted in " CGROUP_ROOT);

    for (size_t i = 0; i < hierarchies.count; i++)
        if (!join_in(&pool, hierarchies.items[i], normal_group(&pool, path), pid, error))
            return false;
    return true;
}

void cgroup_remove(const char *path)
{
    CLEANUP(pool_free) struct pool pool = {0};
    struct list hierarchies = find_hierarchies(&pool);
    const char *group = normal_group(&pool, path);

    for (size_t i = 0; i < hierarchies.count; i++)
        rmdir(pool_printf(&pool, "%s%s", (const char *)hierarchies.items[i], group));
}

/* See StartTransientUnit in org.freedesktop.systemd1(5). */
static bool start_scope(struct pool *pool, const char *scope, const char *slice, pid_t pid,
                        struct error *error)
{
    /* clang-format off */
    const char *argv[] = {
        "busctl", "--system", "--", "call",
        "org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager",
        "StartTransientUnit", "ssa(sv)a(sa(sv))", scope, "fail",
        "5",
        "Slice", "s", slice,
        "PIDs", "au", "1", pool_printf(pool, "%d", pid),
        "Delegate", "b", "true",
        "DefaultDependencies", "b", "false",
        "CollectMode", "s", "inactive-or-failed",
        "0", NULL,
    };
    /* clang-format on */

    CLEANUP(close_fd) int messages = memory_file("busctl", NULL, 0);
    const int fds[] = {-1, -1, messages};
    const struct spawn spawn = {
        .path = "busctl",
        .argv = argv,
        .fds = fds,
        .fd_count = ARRAY_COUNT(fds),
        .environment = environ,
    };
    struct process busctl;
    if (!process_spawn(&busctl, &spawn, error))
        return fail(error, "--systemd-cgroup needs systemd: %s", error->text);
    if (process_wait(&busctl) == 0)
        return true;

    char said[500] = "";
    if (pread(messages, said, sizeof said - 1, 0) < 0)
        return fail_errno(error, "systemd did not make %s", scope);
    return fail(error, "systemd did not make %s: %.*s", scope, (int)strcspn(said, "\n"), said);
}

/* systemd answers when it has queued the job, and moves the process a moment later. */
static bool await_scope(struct pool *pool, const char *scope, pid_t pid, struct error *error)
{
    const char *process = pool_printf(pool, "/proc/%d", pid);
    const char *ending = pool_printf(pool, "/%s\n", scope);

    for (int waited = 0; waited < SCOPE_WAIT_MS; waited += 10) {
        if (strstr(read_setting(pool, process, "cgroup"), ending))
            return true;
        poll(NULL, 0, 10);
    }
    return fail(error, "systemd has not put the container in %s", scope);
}

bool cgroup_join_scope(const char *path, pid_t pid, struct error *error)
{
    CLEANUP(pool_free) struct pool pool = {0};
    char *rest = pool_printf(&pool, "%s", path);
    const char *slice = strsep(&rest, ":");
    const char *prefix = strsep(&rest, ":");
    const char *name = rest;
    if (!name || *name == '\0' || name[strspn(name, UNIT_CHARACTERS)] != '\0')
        return fail(error,
                    "with --systemd-cgroup, linux.cgroupsPath is SLICE:PREFIX:NAME, not %.200s",
                    path);

    const char *scope = pool_printf(&pool, "%s-%s.scope", prefix, name);
    if (!start_scope(&pool, scope, *slice ? slice : "system.slice", pid, error))
        return false;
    return await_scope(&pool, scope, pid, error);
}

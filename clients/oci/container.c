#include "clients/oci/container.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"
#include "clients/oci/cgroup.h"
#include "clients/oci/report.h"

#define RECORD         "cordon.json"
#define RECORD_DRAFT   "cordon.json.new"
#define RECORD_VERSION 1
#define CGROUP         "cgroup"
#define SCRATCH        "scratch"
#define ID_CHARACTERS  "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-."
#define WAIT_MS        10000
#define FOLDER_FLAGS   (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

struct process_facts {
    bool exists, lives; /* a zombie only exists */
    json_int_t started;
};

/* The fields are numbered as in proc(5). The second, the name, may hold anything. */
static struct process_facts look_at(pid_t pid)
{
    struct process_facts facts = {0};
    char path[32], line[1024] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return facts;
    const char *field = read(fd, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    close(fd);
    for (int number = 3; field && (field = strchr(field + 1, ' ')); number++) {
        facts.exists = true;
        if (number == 3)
            facts.lives = field[1] != 'Z' && field[1] != 'X';
        if (number == 22)
            facts.started = strtoll(field, NULL, 10);
    }
    return facts;
}

static pid_t pid_of(const struct container *container)
{
    return (pid_t)json_integer_value(json_object_get(container->record, "pid"));
}

static bool is_leader(const struct container *container, struct process_facts facts)
{
    return facts.exists &&
           facts.started == json_integer_value(json_object_get(container->record, "started"));
}

static bool leader_lives(const struct container *container)
{
    struct process_facts facts = look_at(pid_of(container));
    return facts.lives && is_leader(container, facts);
}

/* The container is a session, and no pid is used again while a session of that number has members.
 */
json_t *container_processes(const struct container *container)
{
    json_t *pids = json_array();
    struct process_facts leader = look_at(pid_of(container));
    bool gone = !container->record || (leader.exists && !is_leader(container, leader));
    DIR *all = gone ? NULL : opendir("/proc");
    for (const struct dirent *entry; all && (entry = readdir(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && getsid(pid) == pid_of(container) && look_at(pid).lives)
            json_array_append_new(pids, json_integer(pid));
    }
    if (all)
        closedir(all);
    return pids;
}

static bool check_id(const char *id, struct error *error)
{
    errno = EINVAL;
    return (*id && *id != '.' && !id[strspn(id, ID_CHARACTERS)] && strlen(id) <= 200) ||
           fail(error,
                "\"%.200s\" is not a container id: use up to 200 letters, digits and _ + - . that "
                "do not start with a dot",
                id);
}

/* containerd knows this error by the words "does not exist". */
static bool is_missing(const char *id, struct error *error)
{
    errno = ENOENT;
    return fail(error, "container %s does not exist", id);
}

static bool read_record(struct container *container, struct error *error)
{
    int fd = openat(container->folder, RECORD, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT || fail_errno(error, "cannot read the state of %s", container->id);
    container->record = json_loadfd(fd, 0, NULL);
    close(fd);
    errno = EINVAL;
    return (json_integer_value(json_object_get(container->record, "version")) == RECORD_VERSION &&
            pid_of(container) > 1) ||
           fail(error, "the state of %s is damaged, or is another version's", container->id);
}

bool container_open(struct container *container, const char *root, const char *id, bool lock,
                    struct error *error)
{
    *container = (struct container){id, -1, -1, NULL};
    if (!check_id(id, error))
        return false;
    struct stat status;
    if ((container->root = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (container->folder = openat(container->root, id, FOLDER_FLAGS)) < 0 ||
        (lock && flock(container->folder, LOCK_EX) != 0) || fstat(container->folder, &status) != 0)
        return errno == ENOENT ? is_missing(id, error)
                               : fail_errno(error, "cannot open %s/%s", root, id);
    if (status.st_nlink == 0)
        return is_missing(id, error);
    errno = EPERM;
    if (status.st_uid != geteuid())
        return fail(error, "%s/%s is another user's", root, id);
    return read_record(container, error);
}

bool container_make(struct container *container, const char *root, const char *id,
                    struct error *error)
{
    if (!check_id(id, error))
        return false;
    if (!make_folders(root, 0700))
        return fail_errno(error, "cannot make --root %s", root);
    if (mkdir(xasprintf("%s/%s", root, id), 0700) != 0)
        return errno == EEXIST ? fail(error, "container %s already exists", id)
                               : fail_errno(error, "cannot make %s/%s", root, id);
    return container_open(container, root, id, true, error);
}

/* The link comes first, so there is no moment at which the folder could be lost. */
char *container_make_scratch(const struct container *container, const char *parent,
                             struct error *error)
{
    char random[12], name[2 * sizeof random + 1];
    bool named = getrandom(random, sizeof random, 0) == sizeof random;
    text_hex(name, random, named ? sizeof random : 0);
    char *path = xasprintf("%s/cordon-oci-%s", parent, name);
    if (named && symlinkat(path, container->folder, SCRATCH) == 0 && mkdir(path, 0700) == 0)
        return path;
    error_set(error, true, "cannot make a scratch folder in %s", parent);
    return NULL;
}

bool container_remove_scratch(const struct container *container, struct error *error)
{
    char path[PATH_MAX] = "";
    if (readlinkat(container->folder, SCRATCH, path, sizeof path - 1) < 0)
        return true;
    struct stat status;
    int fd = open(path, FOLDER_FLAGS);
    /* If `create` died before making it, the name is anyone's to take. */
    if (fd >= 0 && fstat(fd, &status) == 0 && status.st_uid == geteuid()) {
        DIR *files = fdopendir(fd);
        for (const struct dirent *entry; files && (entry = readdir(files));)
            unlinkat(fd, entry->d_name, 0);
        if (files)
            closedir(files);
        if (rmdir(path) != 0)
            return fail_errno(error, "cannot remove %s", path);
    } else if (fd >= 0) {
        close(fd);
    }
    return unlinkat(container->folder, SCRATCH, 0) == 0 ||
           fail_errno(error, "cannot remove the link to %s", path);
}

bool container_join_cgroup(const struct container *container, const char *path, pid_t pid,
                           struct error *error)
{
    if (symlinkat(path, container->folder, CGROUP) != 0)
        return fail_errno(error, "cannot record the cgroup %.200s", path);
    return cgroup_join(path, pid, error);
}

static void remove_cgroup(const struct container *container)
{
    char path[PATH_MAX] = "";
    if (readlinkat(container->folder, CGROUP, path, sizeof path - 1) > 0)
        cgroup_remove(path);
}

bool container_record(struct container *container, pid_t pid, const char *bundle,
                      json_t *annotations, struct error *error)
{
    container->record = json_pack("{si si sI ss ss sO*}", "version", RECORD_VERSION, "pid", pid,
                                  "started", look_at(pid).started, "bundle", bundle, "created",
                                  report_now().text, "annotations", annotations);
    if (!container->record)
        return fail(error, "the bundle's path is not UTF-8");
    int fd = openat(container->folder, RECORD_DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (fd >= 0 && json_write_line(fd, container->record) && close(fd) == 0 &&
            renameat(container->folder, RECORD_DRAFT, container->folder, RECORD) == 0) ||
           fail_errno(error, "cannot write the state of %s", container->id);
}

/* Fails unless the FIFO has a reader. */
static int open_start(const struct container *container)
{
    return openat(container->folder, CONTAINER_START, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
}

enum container_status container_status(const struct container *container)
{
    if (!container->record)
        return flock(container->folder, LOCK_EX | LOCK_NB) == 0 ? CONTAINER_STOPPED
                                                                : CONTAINER_CREATING;
    int start = open_start(container);
    if (start >= 0)
        close(start);
    return !leader_lives(container) ? CONTAINER_STOPPED
           : start >= 0             ? CONTAINER_CREATED
                                    : CONTAINER_RUNNING;
}

static const char *const status_names[] = {"creating", "created", "running", "stopped"};

json_t *container_describe(const struct container *container)
{
    enum container_status status = container_status(container);
    const json_t *record = container->record;
    return json_pack(
        "{ss ss ss si ss sO* sO*}", "ociVersion", "1.0.2", "id", container->id, "status",
        status_names[status], "pid", status == CONTAINER_STOPPED ? 0 : pid_of(container), "bundle",
        json_get_text(record, "bundle") ?: "", "created", json_object_get(record, "created"),
        "annotations", json_object_get(record, "annotations"));
}

bool container_start(const struct container *container, struct error *error)
{
    enum container_status status = container_status(container);
    if (status != CONTAINER_CREATED)
        return fail(error, "container %s cannot be started, because it is %s", container->id,
                    status_names[status]);
    /* The reader goes when cordon is executed, which poll reports as an error. */
    struct pollfd start = {.fd = open_start(container)};
    return (start.fd >= 0 && write_all(start.fd, "", 1) && poll(&start, 1, -1) == 1) ||
           fail_errno(error, "cannot start container %s", container->id);
}

bool container_signal(const struct container *container, int signal, bool all, struct error *error)
{
    /*
     * The launcher passes a signal on to the program, and its helpers must outlive that. But one
     * that stood still alone would leave the guest running with no time limit.
     */
    bool whole = signal == SIGKILL || signal == SIGSTOP || signal == SIGCONT;
    if (!leader_lives(container)) /* containerd knows this error by its first three words */
        return all || fail(error, "container not running: %s", container->id);
    return kill(whole ? -pid_of(container) : pid_of(container), signal) == 0 ||
           fail_errno(error, "cannot signal container %s", container->id);
}

static bool end_processes(const struct container *container)
{
    if (is_leader(container, look_at(pid_of(container))))
        kill(-pid_of(container), SIGKILL);
    /* cordon's helpers die with their launcher, but take a moment over it. */
    for (int waited = 0; waited < WAIT_MS; waited += 10) {
        json_t *left = container_processes(container);
        size_t count = json_array_size(left);
        json_decref(left);
        if (count == 0)
            break;
        poll(NULL, 0, 10);
    }
    return !leader_lives(container);
}

bool container_remove(const struct container *container, struct error *error)
{
    static const char *const names[] = {CONTAINER_START, CONTAINER_CONTROL, CGROUP, RECORD_DRAFT,
                                        RECORD};
    if (!end_processes(container))
        return fail(error, "container %s has outlived SIGKILL: try again", container->id);
    if (!container_remove_scratch(container, error))
        return false;
    remove_cgroup(container);

    for (size_t i = 0; i < ARRAY_COUNT(names); i++)
        unlinkat(container->folder, names[i], 0);
    return unlinkat(container->root, container->id, AT_REMOVEDIR) == 0 ||
           fail_errno(error, "cannot remove the folder of container %s", container->id);
}

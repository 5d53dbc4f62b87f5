#include "clients/oci/create.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "clients/oci/cgroup.h"
#include "clients/oci/surroundings.h"
#include "clients/oci/task.h"

struct launch {
    const struct creation *creation;
    const struct report *report;
    struct container container;
    struct bundle bundle;
    struct operator_config config;
    struct oci_task task; /* zeros for a pod */
};

/* A pause container only keeps the pod's namespaces, so none of its code runs, and no VM does. */
static _Noreturn void hold_pod(void)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    while (sigwaitinfo(&endings, NULL) < 0)
        continue;
    _exit(EXIT_SUCCESS);
}

/* cordon gets the operator's environment. The bundle's is inside the image. */
static _Noreturn void run_task(const struct launch *launch)
{
    const struct oci_task *task = &launch->task;
    for (size_t i = 0; i < json_array_size(task->notices); i++)
        say("%s", json_string_value(json_array_get(task->notices, i)));
    const char **argv = xcalloc(json_array_size(task->argv) + 1, sizeof *argv);
    for (size_t i = 0; i < json_array_size(task->argv); i++)
        argv[i] = json_string_value(json_array_get(task->argv, i));
    execv(argv[0], (char **)argv);
    say("cannot start %s: %s", argv[0], strerror(errno));
    _exit(STATUS_REFUSED);
}

static void reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
}

static bool settle(const struct launch *launch, int *start, struct error *error)
{
    const struct bundle *bundle = &launch->bundle;
    bool has_network = launch->task.has_network;
    reset_signals();
    if (setsid() < 0)
        return fail_errno(error, "cannot start a session");
    if (bundle->oom_score && !set_oom_score(bundle->oom_score, error))
        return false;
    if (bundle->terminal && !take_console(launch->creation->console_socket, bundle, error))
        return false;
    if (fchdir(launch->container.folder) != 0 || mkfifo(CONTAINER_START, 0600) != 0 ||
        (*start = open(CONTAINER_START, O_RDWR | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot write in the container's folder");
    close(launch->container.folder); /* and with it this process's hold on the lock */
    return enter_network(bundle, has_network, error) &&
           (!has_network || !launch->config.resolv_conf ||
            use_resolver(launch->config.resolv_conf, error));
}

/* It goes on only once `create` has recorded it, so no process is left that `delete` cannot find.
 */
static _Noreturn void become_container(const struct launch *launch, int parent)
{
    struct error error = {""};
    int start = -1;
    char go;
    bool settled = settle(launch, &start, &error);
    if (!write_all(parent, &error, sizeof error) || !settled || !read_exactly(parent, &go, 1) ||
        close(parent) != 0 || !read_exactly(start, &go, 1))
        _exit(STATUS_REFUSED);
    if (launch->bundle.is_pod)
        hold_pod();
    run_task(launch);
}

/* A reader never sees it half-written. */
static bool write_pid_file(const char *path, pid_t pid, struct error *error)
{
    char *draft = xasprintf("%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd >= 0 && dprintf(fd, "%d", pid) > 0 && fchmod(fd, 0644) == 0 && close(fd) == 0 &&
        rename(draft, path) == 0)
        return true;
    error_set(error, true, "cannot write the pid file %s", path);
    if (fd >= 0)
        unlink(draft);
    return false;
}

static bool join_cgroup(const struct launch *launch, pid_t pid, struct error *error)
{
    const char *path = launch->bundle.cgroup;
    if (!path)
        return true;
    if (launch->creation->systemd_cgroup)
        return cgroup_join_scope(path, pid, error);
    if (container_join_cgroup(&launch->container, path, pid, error))
        return true;

    /* As with runc, a user who has been given no cgroups can still run containers. */
    if (geteuid() == 0)
        return false;
    report_log(launch->report, "warning", error->text);
    return true;
}

/* The parent's side of become_container. */
static bool adopt_process(struct launch *launch, pid_t pid, int child, struct error *error)
{
    const struct bundle *bundle = &launch->bundle;
    const char *pid_file = launch->creation->pid_file;
    if (!read_exactly(child, error, sizeof *error))
        return fail(error, "the container's process died as it was made");
    if (*error->text)
        return false;

    if (!join_cgroup(launch, pid, error))
        return false;
    if (!container_record(&launch->container, pid, bundle->path, bundle->annotations, error))
        return false;
    if (pid_file && !write_pid_file(pid_file, pid, error))
        return false;
    if (!write_all(child, "", 1))
        return fail_errno(error, "the container's process has died");
    return true;
}

static bool start_process(struct launch *launch, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail_errno(error, "cannot start the container's process");
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(error, "cannot start the container's process");

    if (pid == 0) {
        close(ends[0]);
        become_container(launch, ends[1]);
    }
    close(ends[1]);
    if (adopt_process(launch, pid, ends[0], error))
        return true;

    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return false;
}

/* Where cordon keeps things. A daemon may have no HOME, and the log and the keys lie under it. */
static void set_folders(const struct operator_config *config)
{
    const struct passwd *user = getenv("HOME") ? NULL : getpwuid(geteuid());
    if (user)
        setenv("HOME", user->pw_dir, true);
    if (config->cache)
        setenv("XDG_CACHE_HOME", config->cache, true);
    setenv("TMPDIR", config->scratch, true);
}

static bool fill_container(struct launch *launch, struct error *error)
{
    if (!launch->bundle.is_pod &&
        !task_prepare(&launch->task, &launch->container, &launch->bundle, &launch->config, error))
        return false;
    if (!start_process(launch, error))
        return false;

    const json_t *notice;
    size_t i;
    json_array_foreach (launch->task.notices, i, notice)
        report_log(launch->report, "warning", json_string_value(notice));
    return true;
}

bool create_container(const struct creation *creation, const struct report *report,
                      struct error *error)
{
    struct launch launch = {.creation = creation, .report = report};
    if (!bundle_load(&launch.bundle, creation->bundle, error))
        return false;
    if (!operator_load(&launch.config, creation->config, error))
        return false;
    if (launch.bundle.terminal != (creation->console_socket != NULL))
        return fail(error, "process.terminal and --console-socket go together");
    set_folders(&launch.config);

    if (!container_make(&launch.container, creation->root, creation->id, error))
        return false;
    if (fill_container(&launch, error))
        return true;

    struct error later;
    if (!container_remove(&launch.container, &later))
        report_log(report, "warning", later.text);
    return false;
}

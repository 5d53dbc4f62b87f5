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
#include "clients/oci/surroundings.h"
#include "clients/oci/task.h"

struct launch {
    const struct creation *creation;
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
    const struct passwd *user = getenv("HOME") ? NULL : getpwuid(geteuid());
    if (user) /* a daemon may have none, and the default log and the keys lie under it */
        setenv("HOME", user->pw_dir, true);
    setenv("TMPDIR", launch->config.scratch, true);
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

static bool start_process(struct launch *launch, struct error *error)
{
    const char *pid_file = launch->creation->pid_file;
    int ends[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid < 0)
        return fail_errno(error, "cannot start the container's process");
    close(ends[pid == 0 ? 0 : 1]);
    if (pid == 0)
        become_container(launch, ends[1]);
    if (!read_exactly(ends[0], error, sizeof *error))
        error_set(error, false, "the container's process died as it was made");
    if (!*error->text &&
        container_record(&launch->container, pid, launch->bundle.path, launch->bundle.annotations,
                         error) &&
        (!pid_file || write_pid_file(pid_file, pid, error)) &&
        (write_all(ends[0], "", 1) || fail_errno(error, "the container's process has died")))
        return true;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return false;
}

bool create_container(const struct creation *creation, const struct report *report,
                      struct error *error)
{
    struct launch launch = {.creation = creation};
    if (!bundle_load(&launch.bundle, creation->bundle, error) ||
        !operator_load(&launch.config, creation->config, error))
        return false;
    if (launch.bundle.terminal != (creation->console_socket != NULL))
        return fail(error, "process.terminal and --console-socket go together");
    if (!container_make(&launch.container, creation->root, creation->id, error))
        return false;
    if ((launch.bundle.is_pod ||
         task_prepare(&launch.task, &launch.container, &launch.bundle, &launch.config, error)) &&
        start_process(&launch, error)) {
        for (size_t i = 0; i < json_array_size(launch.task.notices); i++)
            report_log(report, "warning",
                       json_string_value(json_array_get(launch.task.notices, i)));
        return true;
    }
    struct error later;
    if (!container_remove(&launch.container, &later))
        report_log(report, "warning", later.text);
    return false;
}

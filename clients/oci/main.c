/*
 * cordon-oci: an OCI runtime with runc's command line (docs/containers.md). Each command does one
 * thing and exits, which is what frees its memory.
 */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "clients/oci/container.h"
#include "clients/oci/create.h"
#include "clients/oci/operator.h"
#include "version.h"

static const char usage[] =
    "Usage: cordon-oci [OPTION...] COMMAND [OPTION...] ID\n\n"
    "An OCI runtime that runs each container in a microVM.\n\n"
    "Commands:\n"
    "  create [--bundle DIR] [--pid-file FILE] [--console-socket SOCKET] ID\n"
    "  start ID\n"
    "  state ID\n"
    "  kill [--all] ID [SIGNAL]\n"
    "  delete [--force] ID\n"
    "  ps [--format json] ID\n"
    "  features\n\n"
    "Options:\n"
    "  --config FILE            the operator's configuration (" OPERATOR_FILE ")\n"
    "  --root DIR               where the containers' state is kept\n"
    "  --log FILE               add errors and warnings to this file\n"
    "  --log-format text|json   the format of that file\n"
    "  --systemd-cgroup         have systemd make the containers' cgroups\n"
    "  --help, --version\n";

struct request {
    struct creation creation;
    struct report report;
    bool all, force;
    char **operands; /* the id, and what follows it */
};

/* The options with the value '-' are runc's, and are about nothing that a microVM has. */
static const struct option global_options[] = {
    {"config", required_argument, NULL, 'C'},
    {"root", required_argument, NULL, 'r'},
    {"log", required_argument, NULL, 'l'},
    {"log-format", required_argument, NULL, 'L'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'v'},
    {"debug", no_argument, NULL, '-'},
    {"systemd-cgroup", no_argument, NULL, 'S'},
    {"rootless", optional_argument, NULL, '-'},
    {"criu", required_argument, NULL, '-'},
    {0},
};
static const struct option create_options[] = {
    {"bundle", required_argument, NULL, 'b'},
    {"pid-file", required_argument, NULL, 'p'},
    {"console-socket", required_argument, NULL, 'c'},
    {"preserve-fds", required_argument, NULL, 'P'},
    {"no-pivot", no_argument, NULL, '-'},
    {"no-new-keyring", no_argument, NULL, '-'},
    {0},
};
static const struct option kill_options[] = {{"all", no_argument, NULL, 'a'}, {0}};
static const struct option delete_options[] = {{"force", no_argument, NULL, 'f'}, {0}};
static const struct option ps_options[] = {{"format", required_argument, NULL, 'F'}, {0}};
static const struct option no_options[] = {{0}};

static bool take_option(struct request *request, int option, struct error *error)
{
    const char **texts[128] = {
        ['C'] = &request->creation.config,   ['r'] = &request->creation.root,
        ['l'] = &request->report.path,       ['b'] = &request->creation.bundle,
        ['p'] = &request->creation.pid_file, ['c'] = &request->creation.console_socket,
    };
    if (texts[option])
        *texts[option] = optarg;
    request->all |= option == 'a';
    request->creation.systemd_cgroup |= option == 'S';
    request->force |= option == 'f';
    switch (option) {
    case 'L':
        request->report.as_json = strcmp(optarg, "json") == 0;
        return request->report.as_json || strcmp(optarg, "text") == 0 ||
               fail(error, "--log-format is text or json");
    case 'F':
        return strcmp(optarg, "json") == 0 || fail(error, "ps prints only --format json");
    case 'P':
        return strcmp(optarg, "0") == 0 ||
               fail(error, "--preserve-fds is not supported: a task has only its three streams");
    case 'h':
        exit(fputs(usage, stdout) < 0 || fflush(stdout) != 0);
    case 'v':
        exit(puts("cordon-oci version " VERSION "\nspec: 1.0.2") < 0 || fflush(stdout) != 0);
    default:
        return true;
    }
}

/* Leaves optind at the first operand. */
static bool take_options(struct request *request, int argc, char **argv, const char *letters,
                         const struct option *options, struct error *error)
{
    optind = opterr = 0;
    for (int option; (option = getopt_long(argc, argv, letters, options, NULL)) >= 0;) {
        if (option == '?')
            return fail(error,
                        "%.80s is an unknown option, or lacks its value; see `cordon-oci "
                        "--help`",
                        argv[MAX(optind - 1, 1)]);
        if (!take_option(request, option, error))
            return false;
    }
    return true;
}

static bool open_container(const struct request *request, struct container *container, bool lock,
                           struct error *error)
{
    return container_open(container, request->creation.root, request->operands[0], lock, error);
}

static bool print(const json_t *json, struct error *error)
{
    return json_write_line(STDOUT_FILENO, json) || fail_errno(error, "cannot write to stdout");
}

static bool run_create(struct request *request, struct error *error)
{
    request->creation.id = request->operands[0];
    return create_container(&request->creation, &request->report, error);
}

static bool run_start(struct request *request, struct error *error)
{
    struct container container;
    return open_container(request, &container, true, error) && container_start(&container, error);
}

static bool run_state(struct request *request, struct error *error)
{
    struct container container;
    return open_container(request, &container, false, error) &&
           print(container_describe(&container), error);
}

static bool run_ps(struct request *request, struct error *error)
{
    struct container container;
    return open_container(request, &container, false, error) &&
           print(container_processes(&container), error);
}

/* A number, or a name with or without SIG. Anything else is 0. */
static int parse_signal(const char *text)
{
    char *end;
    long number = strtol(text, &end, 10);
    if (!*end)
        return number > 0 && number < NSIG ? (int)number : 0;
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    for (int each = 1; each < NSIG; each++)
        if (sigabbrev_np(each) && strcasecmp(sigabbrev_np(each), name) == 0)
            return each;
    return 0;
}

static bool run_kill(struct request *request, struct error *error)
{
    struct container container;
    int number = parse_signal(request->operands[1] ?: "TERM");
    if (!number)
        return fail(error, "unknown signal \"%.80s\"", request->operands[1]);
    return open_container(request, &container, false, error) &&
           container_signal(&container, number, request->all, error);
}

static bool run_delete(struct request *request, struct error *error)
{
    struct container container;
    if (!open_container(request, &container, true, error))
        return request->force && errno == ENOENT;
    /* As with runc, one that was never started needs no --force. */
    if (!request->force && container_status(&container) == CONTAINER_RUNNING)
        return fail(error, "container %s is running: kill it first, or give --force", container.id);
    return container_remove(&container, error);
}

/* features.md of the runtime specification. An empty list means none, and an absent one unknown. */
static bool print_features(struct error *error)
{
    /* clang-format off */
    json_t *on_linux = json_pack(
        "{s[s] s[] s{sb sb sb sb sb} s{sb} s{sb} s{sb} s{sb}}",
        "namespaces", "network",
        "capabilities",
        "cgroup", "v1", true, "v2", true, "systemd", true, "systemdUser", false, "rdma", false,
        "seccomp", "enabled", false,
        "apparmor", "enabled", false,
        "selinux", "enabled", false,
        "intelRdt", "enabled", false);
    json_t *features = json_pack(
        "{ss ss s[] s[sssss] so}",
        "ociVersionMin", "1.0.0",
        "ociVersionMax", "1.1.0",
        "hooks",
        "mountOptions", "bind", "rbind", "ro", "rro", "rw",
        "linux", on_linux);
    /* clang-format on */
    return print(features, error);
}

static const struct command {
    const char *name;
    bool (*run)(struct request *request, struct error *error);
    const char *letters;
    const struct option *options;
    int most_operands;
} commands[] = {
    {"create", run_create, "b:", create_options, 1}, {"start", run_start, "", no_options, 1},
    {"state", run_state, "", no_options, 1},         {"kill", run_kill, "a", kill_options, 2},
    {"delete", run_delete, "f", delete_options, 1},  {"ps", run_ps, "", ps_options, 1},
};

static bool refuse_command(const char *name, struct error *error)
{
    static const char *const absent[][2] = {
        {"exec", "a task has no agent inside it that could start another program"},
        {"pause", "a task's time limit cannot be made to stand still"},
        {"resume", "a container is never paused"},
        {"update", "a task's limits are fixed when it is created"},
        {"checkpoint", "use `cordon steps` to save a task"},
        {"restore", "use `cordon run --from` to resume a task"},
        {"events", "read the statistics from the container's cgroup"},
        {"run", "use create and then start"},
    };
    for (size_t i = 0; i < ARRAY_COUNT(absent); i++)
        if (strcmp(name, absent[i][0]) == 0)
            return fail(error, "%s is not supported: %s", name, absent[i][1]);
    return fail(error, "unknown command \"%.80s\"; see `cordon-oci --help`", name);
}

static bool dispatch(struct request *request, int argc, char **argv, struct error *error)
{
    if (!take_options(request, argc, argv, "+hv", global_options, error))
        return false;
    argc -= optind;
    argv += optind;
    if (argc <= 0)
        return fail(error, "no command was given; see `cordon-oci --help`");
    if (strcmp(argv[0], "features") == 0)
        return print_features(error);

    const struct command *command = commands;
    while (strcmp(command->name, argv[0]) != 0)
        if (++command == commands + ARRAY_COUNT(commands))
            return refuse_command(argv[0], error);
    if (!take_options(request, argc, argv, command->letters, command->options, error))
        return false;
    if (optind == argc || argc - optind > command->most_operands)
        return fail(error, "%s takes one container id; see `cordon-oci --help`", command->name);
    request->operands = argv + optind;
    return command->run(request, error);
}

/* A container gets three streams from the caller, and no other descriptor. */
static void tidy_descriptors(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_range(STDERR_FILENO + 1, ~0U, 0);
}

int main(int argc, char **argv)
{
    tidy_descriptors();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    const char *run = geteuid() == 0 ? NULL : getenv("XDG_RUNTIME_DIR");
    struct request request = {.creation = {.root = xasprintf("%s/cordon-oci", run ?: "/run"),
                                           .bundle = ".",
                                           .config = getenv("CORDON_OCI_CONFIG")}};
    struct error error;
    if (dispatch(&request, argc, argv, &error))
        return EXIT_SUCCESS;
    report_log(&request.report, "error", error.text);
    say("%s", error.text);
    return EXIT_FAILURE;
}

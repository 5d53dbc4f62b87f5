#include "image/cache/request.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/process.h"

/*
 * The launcher's environment may hold secrets, so the builder gets only the variables that start
 * with one of these. They say where things are, and hold no credential for a task.
 */
static const char *const passed_variables[] = {
    /* For the builder. */
    "HOME=", "PATH=", "TMPDIR=", "XDG_",

    /* For skopeo, and the credential helpers that it runs. */
    "REGISTRY_AUTH_FILE=", "CONTAINERS_", "DOCKER_CONFIG=", "DOCKER_HOST=", "DOCKER_CERT_PATH=",
    "DOCKER_TLS_VERIFY=", "SSL_CERT_FILE=", "SSL_CERT_DIR=", "DBUS_SESSION_BUS_ADDRESS=",
    "GNUPGHOME=", "AWS_PROFILE=", "AWS_REGION=", "CLOUDSDK_CONFIG=", "HTTP_PROXY=", "http_proxy=",
    "HTTPS_PROXY=", "https_proxy=", "NO_PROXY=", "no_proxy="};

static bool is_passed(const char *pair)
{
    for (size_t i = 0; i < ARRAY_COUNT(passed_variables); i++)
        if (strncmp(pair, passed_variables[i], strlen(passed_variables[i])) == 0)
            return true;
    return false;
}

static bool start(struct process *process, const char *const *argv, int input, int channel,
                  struct error *error)
{
    struct words environment = {0};
    for (char **pair = environ; *pair; pair++)
        if (is_passed(*pair))
            words_add(&environment, *pair);
    words_add(&environment, NULL); /* so that there is a list, and no signal stays blocked */

    const int fds[] = {input, -1, STDERR_FILENO, [CACHE_FD_CHANNEL] = channel};
    const struct spawn spawn = {
        .argv = argv,
        .fds = fds,
        .fd_count = ARRAY_COUNT(fds),
        .environment = (char **)environment.items,
    };
    bool started = process_spawn(process, &spawn, error);
    free(environment.items);
    return started;
}

/* Returns an exit status. With 0, *image is the descriptor that came with the answer, or -1. */
static int ask(const char *const *argv, int input, int *image, struct error *error)
{
    int ends[2];
    if (!channel_pair(ends)) {
        error_set(error, true, "cannot start the builder");
        return STATUS_REFUSED;
    }
    CLEANUP(close_fd) int channel = ends[0];

    struct process process;
    bool started = start(&process, argv, input, ends[1], error);
    close(ends[1]);
    if (!started)
        return STATUS_REFUSED;

    *image = -1;
    struct message answer = {
        .data = error->text,
        .size = sizeof error->text - 1,
        .fds = image,
        .fd_count = 1,
    };
    bool answered = channel_receive(channel, &answer);
    int ended = process_wait(&process);
    if (!answered) {
        error_set(error, false, "the build was stopped, with status %d", ended);
        return STATUS_REFUSED;
    }

    error->text[answer.size] = '\0';
    return (int)answer.type;
}

/* Returns an exit status. With 0, *image is the image's descriptor. */
static int ask_cache(const struct image_request *request, int spec, int *image, struct error *error)
{
    /* A digest that was reviewed before an upgrade names an earlier image too. */
    const struct digest *wanted = request->earlier ?: request->digest;
    struct digest_text wanted_text = {""};
    if (wanted)
        wanted_text = digest_format(wanted);

    struct words argv = {0};
    words_add(&argv, "cordon-cache");
    words_add(&argv, request->path ?: "");
    words_add(&argv, request->container ?: "");
    words_add(&argv, request->program ?: "");
    words_add(&argv, request->may_pull ? "pull" : "");
    words_add(&argv, wanted_text.text);
    words_add_all(&argv, request->sources.items, request->sources.count);

    int status = ask(argv.items, spec, image, error);
    free(argv.items);
    return status;
}

bool builder_open_image(const struct image_request *request, struct image *image, int *status,
                        struct error *error)
{
    const char *path = request->path;
    int fd = -1;
    if (path) {
        fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        if (fd < 0)
            return fail_errno(error, "cannot open %s", path);
    }

    if (path && image_has_magic(fd)) {
        if (!image_open(image, fd, request->digest, error))
            return fail(error, "%s: %s", path, error->text);
        return true;
    }

    CLEANUP(close_fd) int spec = fd;
    int answer = ask_cache(request, spec, &fd, error);
    if (answer != 0) {
        *status = answer;
        return false;
    }
    if (!image_open(image, fd, NULL, error))
        return false;
    image->is_cached = true;

    if (request->digest && !digest_equal(&image->digest, request->digest))
        return fail(error, "the spec builds to %s, not the expected %s",
                    digest_format(&image->digest).text, digest_format(request->digest).text);
    return true;
}

bool builder_keep_image(const struct image *image, const char *user, struct error *error)
{
    /* The operator has a built image, and looks after it. */
    if (!image->is_cached)
        return true;

    const char *argv[] = {"cordon-cache", KEPT_ADD_COMMAND, user, NULL};
    int none;
    if (ask(argv, image->fd, &none, error) != 0)
        return fail(error, "the image that %s needs may not outlast an upgrade of cordon: %s", user,
                    error->text);
    return true;
}

#include "image/cache/builder.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "base/process.h"

static bool start_cache(struct process *cache, const struct image_request *request, int spec,
                        int channel, struct error *error)
{
    static const char *const needed[] = {"HOME=", "XDG_CACHE_HOME=", "TMPDIR=", "PATH="};
    struct words argv = {0}, env = {0};
    words_add(&argv, "cordon-cache");
    words_add(&argv, request->path ? "spec" : "program");
    words_add(&argv, request->path ?: request->program);
    words_add_all(&argv, request->sources.items, request->sources.count);
    for (char **pair = environ; *pair; pair++)
        for (size_t i = 0; i < ARRAY_COUNT(needed); i++)
            if (strncmp(*pair, needed[i], strlen(needed[i])) == 0)
                words_add(&env, *pair);
    int fds[] = {spec, -1, STDERR_FILENO, [CACHE_FD_CHANNEL] = channel};
    struct spawn spawn = {NULL, argv.items, fds, ARRAY_COUNT(fds), (char **)env.items};
    bool started = process_spawn(cache, &spawn, error);
    free(argv.items);
    free(env.items);
    return started;
}

/* Returns an exit status, and with 0 sets *image to a descriptor. */
static int ask_cache(const struct image_request *request, int spec, int *image, struct error *error)
{
    int ends[2] = {-1, -1};
    struct process cache;
    struct message reply = {0, error->text, sizeof error->text - 1, image, 1};
    bool started = (channel_pair(ends) || fail_errno(error, "cannot start the builder")) &&
                   start_cache(&cache, request, spec, ends[1], error);
    close(ends[1]);
    bool replied = started && channel_receive(ends[0], &reply);
    close(ends[0]);
    int ended = started ? process_wait(&cache) : 0;
    if (replied)
        error->text[reply.size] = '\0';
    else if (started)
        error_set(error, false, "the build was stopped, with status %d", ended);
    return replied ? (int)reply.type : STATUS_REFUSED;
}

bool builder_open_image(const struct image_request *request, struct image *image, int *status,
                        struct error *error)
{
    const char *path = request->path;
    const struct digest *expected = request->digest;
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : -1;
    if (path && fd < 0)
        return fail_errno(error, "cannot open %s", path);
    if (path && image_has_magic(fd))
        return image_open(image, fd, expected, error) || fail(error, "%s: %s", path, error->text);
    CLEANUP(close_fd) int spec = fd;
    *status = ask_cache(request, spec, &fd, error);
    return *status == 0 && image_open(image, fd, NULL, error) &&
           (!expected || digest_equal(&image->digest, expected) ||
            fail(error, "the spec builds to %s, not the expected %s",
                 digest_format(&image->digest).text, digest_format(expected).text));
}

bool builder_run(const char *const *argv, int input, int output, const char *failure,
                 struct error *error)
{
    struct spawn spawn = {NULL, argv, (int[]){input, output, STDERR_FILENO}, 3, NULL};
    struct process builder;
    return process_spawn(&builder, &spawn, error) &&
           (process_wait(&builder) == 0 || fail(error, "%s", failure));
}

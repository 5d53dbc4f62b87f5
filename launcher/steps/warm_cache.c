#include "launcher/steps/warm_cache.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "policy/keys.h"

bool warm_cache_open(struct warm_cache *cache, const json_t *key, struct error *error)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    json_append_line(&text, key);
    struct digest digest = sha256_of(text.data, text.size);
    text_hex(cache->name, &digest, sizeof digest);

    cache->folder = cache_open_folder(WARM_FOLDER, error);
    return cache->folder >= 0;
}

static void mark_used(int fd)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    futimens(fd, times);
}

static void mark_new(int fd)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_NOW}, {0}};
    futimens(fd, times);
}

bool warm_cache_find(const struct warm_cache *cache, const struct digest *image,
                     struct checkpoint *checkpoint)
{
    int fd = openat(cache->folder, cache->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;

    struct error error;
    *checkpoint = (struct checkpoint){.fd = fd, .is_cached = true};
    if (!checkpoint_check(checkpoint, image, NULL, &error)) {
        say("making the warm start again: %s", error.text);
        close_fd(&checkpoint->fd);
        return false;
    }

    mark_used(checkpoint->fd);
    return true;
}

bool warm_cache_begin(struct warm_cache *cache, struct error *error)
{
    return draft_open(&cache->draft, cache->folder, S_IRUSR | S_IWUSR, error);
}

static bool trim(int folder, struct error *error)
{
    const char *argv[] = {"cordon-build", WARM_TRIM_COMMAND, NULL};
    const int fds[] = {folder, -1, STDERR_FILENO};
    const struct spawn spawn = {.argv = argv, .fds = fds, .fd_count = ARRAY_COUNT(fds)};

    struct process trimmer;
    if (!process_spawn(&trimmer, &spawn, error))
        return false;
    if (process_wait(&trimmer) != 0)
        return fail(error, "cordon-build failed");
    return true;
}

bool warm_cache_keep(struct warm_cache *cache, struct error *error)
{
    if (!draft_commit(&cache->draft, cache->name, error))
        return false;
    mark_new(cache->draft.fd);

    /* A cache that cannot be trimmed must not grow. */
    if (!trim(cache->folder, error)) {
        unlinkat(cache->folder, cache->name, 0);
        return fail(error, "the cache cannot be trimmed: %s", error->text);
    }
    return true;
}

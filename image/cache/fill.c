#include "image/cache/fill.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "base/io.h"
#include "image/build/build.h"
#include "image/build/pool.h"
#include "image/build/scratch.h"
#include "image/stamps.h"
#include "policy/spec.h"

#define CACHE_BYTES_MAX  (4 * GIB)
#define CACHE_IMAGES_MAX 256

struct cached {
    const char *key;
    uint64_t bytes;
    struct timespec used;
};

static int newest_first(const void *left, const void *right)
{
    const struct cached *a = *(void *const *)left, *b = *(void *const *)right;
    if (a->used.tv_sec != b->used.tv_sec)
        return a->used.tv_sec < b->used.tv_sec ? 1 : -1;
    return (int)(b->used.tv_nsec - a->used.tv_nsec);
}

static void list_images(struct pool *pool, struct list *images)
{
    int fd = openat(CACHE_FD_FOLDER, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *stream = fd < 0 ? NULL : fdopendir(fd);
    if (!stream)
        return;
    for (const struct dirent *entry; (entry = readdir(stream));) {
        const char *suffix = strrchr(entry->d_name, '.');
        struct stat status;
        if (!suffix || strcmp(suffix, CACHE_IMAGE_SUFFIX) != 0 ||
            fstatat(CACHE_FD_FOLDER, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        struct cached *image = pool_new(pool, sizeof *image);
        *image =
            (struct cached){pool_printf(pool, "%.*s", (int)(suffix - entry->d_name), entry->d_name),
                            (uint64_t)status.st_size, status.st_atim};
        list_add(images, image);
    }
    closedir(stream);
}

/* Removes the images that were read longest ago, until a new one of `bytes` fits. */
static void make_room(uint64_t bytes)
{
    struct pool pool = {0};
    struct list images = {0};
    list_images(&pool, &images);
    if (images.count > 1)
        qsort(images.items, images.count, sizeof(void *), newest_first);
    for (size_t i = 0, kept = 1; i < images.count; i++) {
        const struct cached *image = images.items[i];
        if (kept < CACHE_IMAGES_MAX && image->bytes <= CACHE_BYTES_MAX - bytes) {
            bytes += image->bytes;
            kept++;
            continue;
        }
        unlinkat(CACHE_FD_FOLDER, pool_printf(&pool, "%s" CACHE_STAMPS_SUFFIX, image->key), 0);
        unlinkat(CACHE_FD_FOLDER, pool_printf(&pool, "%s" CACHE_IMAGE_SUFFIX, image->key), 0);
    }
    list_free(&images);
    pool_free(&pool);
}

static bool store_stamps(const char *key, const struct built *built, struct error *error)
{
    struct stat status;
    if (fstat(built->image.fd, &status) != 0)
        return fail_errno(error, "cannot look at the new image");
    struct stamps_header header = {STAMPS_VERSION, built->stamp_count, built->image.digest,
                                   stamp_of(&status)};
    struct buffer file = {0};
    buffer_append(&file, &header, sizeof header);
    buffer_append(&file, built->stamps.data, built->stamps.size);
    char *name = xasprintf("%s" CACHE_STAMPS_SUFFIX, key);
    bool ok = draft_write_file(CACHE_FD_FOLDER, name, 0600, file.data, file.size, error);
    free(name);
    buffer_free(&file);
    return ok;
}

/* The task can run whether or not its image is kept. */
static void store(const char *key, struct draft *draft, const struct built *built)
{
    if (built->image.size > CACHE_BYTES_MAX) {
        say("the image is too large for the cache: build it once with `cordon build`");
        return;
    }
    struct error error;
    char *name = xasprintf("%s" CACHE_IMAGE_SUFFIX, key);
    unlinkat(CACHE_FD_FOLDER, name, 0);
    make_room(built->image.size);
    if (!draft_commit(draft, name, &error) || !store_stamps(key, built, &error))
        say("the image was not cached: %s", error.text);
    free(name);
}

/* What cordon gets must not be able to write the image, since the monitor will hold it. */
static int reopen_read_only(int fd, struct error *error)
{
    char *path = xasprintf("/proc/self/fd/%d", fd);
    int copy = open(path, O_RDONLY | O_CLOEXEC);
    if (copy < 0)
        error_set(error, true, "cannot open the new image");
    free(path);
    return copy;
}

static int fill(const char *key, const char *scratch, struct recipe *recipe, int *image,
                struct error *error)
{
    int folder = *key ? CACHE_FD_FOLDER : open(scratch, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct draft draft;
    if (folder < 0 || !read_to_end(STDIN_FILENO, &recipe->text, SPEC_SIZE_MAX) ||
        !draft_open(&draft, folder, 0600, error)) {
        error_set(error, true, "cannot build in %s", *key ? "the cache folder" : scratch);
        return STATUS_REFUSED;
    }
    struct built built;
    int status = build_image(recipe, draft.fd, folder, &built, error);
    if (status == 0 && (*image = reopen_read_only(draft.fd, error)) < 0)
        status = STATUS_REFUSED;
    if (status == 0 && *key && built.stamp_count > 0)
        store(key, &draft, &built);
    buffer_free(&built.stamps);
    draft_close(&draft);
    return status;
}

int cache_fill_main(char **arguments)
{
    size_t count = 0;
    while (arguments[count])
        count++;
    if (count < 4)
        return STATUS_REFUSED;
    sigset_t none; /* cordon may have blocked Ctrl-C, and is now only waiting for this process */
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    umask(077);

    struct recipe recipe = {.name = *arguments[2] ? arguments[2] : NULL,
                            .folder = arguments[3],
                            .sources = arguments + 4,
                            .source_count = count - 4};
    struct error error = {""};
    int image = -1;
    int status = fill(arguments[0], arguments[1], &recipe, &image, &error);
    buffer_free(&recipe.text);
    struct message reply = {(uint32_t)status, error.text, strlen(error.text), &image, status == 0};
    return channel_send_message(CACHE_FD_CHANNEL, &reply) ? status : STATUS_REFUSED;
}

#include "image/cache/fill.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/process.h"
#include "image/build/build.h"
#include "image/build/compare.h"
#include "image/build/reuse.h"
#include "image/build/scratch.h"
#include "image/cache/entry.h"
#include "image/cache/folder.h"
#include "image/cache/kept.h"
#include "image/cache/protocol.h"
#include "image/stamps.h"
#include "policy/keys.h"

#define CACHE_BYTES_MAX  (4 * GIB)
#define CACHE_IMAGES_MAX 256

/* Removes the images that were used longest ago, until a new one of `bytes` fits or is alone. */
static void make_room(int cache, uint64_t bytes)
{
    CLEANUP(pool_free) struct pool pool = {0};
    CLEANUP(list_free) struct list images = {0};
    cached_list(&pool, cache, CACHE_IMAGE_SUFFIX, &images);
    cached_sort_newest_first(&images);

    size_t count = 1;
    for (size_t i = 0; i < images.count; i++) {
        const struct cached_file *image = images.items[i];
        if (count < CACHE_IMAGES_MAX && bytes + image->size <= CACHE_BYTES_MAX) {
            bytes += image->size;
            count++;
            continue;
        }
        unlinkat(cache, cached_sibling(&pool, image->name, CACHE_STAMPS_SUFFIX), 0);
        unlinkat(cache, image->name, 0);
    }
}

static bool store_entry(const struct digest *key, struct draft *draft, const struct built *built,
                        struct error *error)
{
    struct cached_name name = cached_name(key, CACHE_IMAGE_SUFFIX);
    unlinkat(draft->folder, name.text, 0);
    make_room(draft->folder, built->image.size);
    if (!cached_commit(draft, name.text, error))
        return false;

    if (built->has_root_key)
        reuse_offer(&built->root_key, draft->fd);

    /* Stamps that prove nothing are left out, and the next run builds again. */
    name = cached_name(key, CACHE_STAMPS_SUFFIX);
    unlinkat(draft->folder, name.text, 0);
    if (built->stamp_count == 0)
        return true;

    struct stamps_header header = {STAMPS_VERSION, built->stamp_count, built->image.digest};
    CLEANUP(buffer_free) struct buffer file = {0};
    buffer_append(&file, &header, sizeof header);
    buffer_append(&file, built->stamps.data, built->stamps.size);
    return draft_write_file(draft->folder, name.text, 0600, file.data, file.size, error);
}

/* What cordon gets must not be able to write the image, since the monitor will hold it. */
static int reopen_read_only(int fd, struct error *error)
{
    CLEANUP(free_text) char *path = xasprintf("/proc/self/fd/%d", fd);
    int copy = open(path, O_RDONLY | O_CLOEXEC);
    if (copy < 0)
        error_set(error, true, "cannot open the new image");
    return copy;
}

/* Builds in the folder, and stores the image there under `key` unless that is NULL. */
static int build_in(int folder, const struct digest *key, const struct recipe *recipe, int *image,
                    struct error *error)
{
    CLEANUP(draft_close) struct draft draft;
    if (!draft_open(&draft, folder, 0600, error)) {
        error_set(error, true, "cannot build in %s", key ? "the cache folder" : scratch_path());
        return STATUS_REFUSED;
    }

    CLEANUP(built_free) struct built built;
    int status = build_image(recipe, draft.fd, folder, &built, error);
    if (status != 0)
        return status;
    *image = reopen_read_only(draft.fd, error);
    if (*image < 0)
        return STATUS_REFUSED;

    /* The task can run whether or not its image is stored. */
    if (key && !store_entry(key, &draft, &built, error))
        say("the image was not cached: %s", error->text);
    return 0;
}

static int build_without_cache(const struct recipe *recipe, int *image, struct error *error)
{
    CLEANUP(close_fd) int scratch = open(scratch_path(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (scratch < 0) {
        error_set(error, true, "cannot build in %s", scratch_path());
        return STATUS_REFUSED;
    }
    return build_in(scratch, NULL, recipe, image, error);
}

static int find_or_build(const struct recipe *recipe, int *image, struct error *error)
{
    CLEANUP(free_text) char *builder = process_find_helper("cordon-build", error);
    if (!builder)
        return STATUS_REFUSED;

    CLEANUP(close_fd) int cache = cache_open_folder(CACHE_FOLDER, error);
    if (cache < 0) {
        say("building afresh, because %s", error->text);
        return build_without_cache(recipe, image, error);
    }

    /* Of many runs at once, the first builds and the rest then find its image. */
    struct digest key = entry_key(recipe, builder);
    CLEANUP(close_fd) int turn = cached_take_turn(&key);
    *image = entry_open(cache, &key);
    if (*image >= 0)
        return 0;

    kept_adopt_unrecorded(cache);
    return build_in(cache, &key, recipe, image, error);
}

/*
 * Opens the kept image with this digest, or returns -1. `fresh_fd` is what its spec builds to now,
 * or -1. If that differs in more than cordon's own parts it says how, and returns -1.
 */
static int find_kept(const struct digest *digest, int fresh_fd)
{
    struct error error;
    CLEANUP(close_fd) int cache = cache_open_folder(CACHE_FOLDER, &error);
    kept_adopt_unrecorded(cache);

    int fd = kept_open(digest);
    if (fd < 0 || fresh_fd < 0)
        return fd;

    struct image kept, fresh;
    bool ok = image_open(&kept, fd, digest, &error);
    if (ok)
        ok = image_open(&fresh, fresh_fd, NULL, &error);
    if (ok)
        ok = compare_images(&kept, &fresh, "the earlier image", &error);
    if (!ok) {
        CLEANUP(free_text) char *path = kept_path(digest);
        say("%s. The earlier image is %s, which you can give in place of the spec", error.text,
            path);
        close_fd(&fd);
    }
    return fd;
}

static int fill(char **words, int *image, struct error *error)
{
    CLEANUP(cache_request_free) struct cache_request request = {0};
    if (!cache_read_request(words, &request, error))
        return STATUS_REFUSED;

    int status = request.has_recipe ? find_or_build(&request.recipe, image, error) : 0;
    if (status != 0 || !cache_wants_another(&request, *image))
        return status;

    /* Without a kept image, the launcher finds that the fresh one is wrong, and says for what. */
    int kept = find_kept(&request.wanted, *image);
    if (kept >= 0)
        *image = kept;
    if (*image >= 0)
        return 0;

    error_set(error, false, "the image %s has not been kept here: name it, or its spec",
              digest_format(&request.wanted).text);
    return STATUS_REFUSED;
}

int cache_fill_main(char **words)
{
    umask(077);

    struct error error;
    int image = -1;
    int status = fill(words, &image, &error);
    return cache_answer(status, image, &error);
}

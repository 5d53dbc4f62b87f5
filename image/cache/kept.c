#include "image/cache/kept.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "image/build/extent.h"
#include "image/build/scratch.h"
#include "image/cache/entry.h"
#include "image/cache/folder.h"
#include "image/cache/protocol.h"
#include "image/stamps.h"
#include "policy/keys.h"

#define KEPT_FOLDER    "images"
#define USERS_SUFFIX   ".users"
#define USERS_SIZE_MAX (64 * MIB)

/* For images whose users have all been moved or deleted. */
#define SPARE_BYTES_MAX  (4 * GIB)
#define SPARE_IMAGES_MAX 256

/* That of the stamps beside the first release's images. */
#define UNRECORDED_STAMPS_VERSION 1

/* Opens the folder and locks it, so that two cordons do not lose each other's users. */
static int open_kept(struct error *error)
{
    CLEANUP(free_text) char *path = state_folder(KEPT_FOLDER, error);
    if (!path)
        return -1;

    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        error_set(error, true, "cannot open %s", path);
    else
        flock(folder, LOCK_EX);
    return folder;
}

static bool has_file(int folder, const char *name)
{
    return faccessat(folder, name, F_OK, 0) == 0;
}

static bool put_image(int kept, const struct image *image, struct error *error)
{
    struct cached_name name = cached_name(&image->digest, CACHE_IMAGE_SUFFIX);
    if (cached_link(image->fd, kept, name.text))
        return true;

    /* The cache is on another file system, or has already let the image go. */
    CLEANUP(draft_close) struct draft draft;
    if (!draft_open(&draft, kept, 0600, error))
        return false;
    if (!extent_copy(&(struct extent){image->fd, 0, image->size}, draft.fd, 0))
        return fail_errno(error, "cannot copy it");
    return cached_commit(&draft, name.text, error);
}

/* Gives the users in this list that are still in place. False if it is unread. */
static bool read_users(int kept, const char *name, struct buffer *users)
{
    CLEANUP(close_fd) int fd = openat(kept, name, O_RDONLY | O_CLOEXEC);
    CLEANUP(buffer_free) struct buffer list = {0};
    if (fd < 0 || !read_to_end(fd, &list, USERS_SIZE_MAX))
        return false;

    for (size_t at = 0; at < list.size; at += strlen(list.data + at) + 1) {
        const char *path = list.data + at;
        if (has_file(AT_FDCWD, path))
            buffer_append(users, path, strlen(path) + 1);
    }
    return true;
}

static bool lists(const struct buffer *users, const char *path)
{
    for (size_t at = 0; at < users->size; at += strlen(users->data + at) + 1)
        if (strcmp(users->data + at, path) == 0)
            return true;
    return false;
}

static void trim(int kept)
{
    CLEANUP(pool_free) struct pool pool = {0};
    CLEANUP(list_free) struct list images = {0};
    cached_list(&pool, kept, CACHE_IMAGE_SUFFIX, &images);
    cached_sort_newest_first(&images);

    uint64_t spare_bytes = 0;
    size_t spare_count = 0;
    for (size_t i = 0; i < images.count; i++) {
        const struct cached_file *image = images.items[i];
        const char *users_name = cached_sibling(&pool, image->name, USERS_SUFFIX);
        CLEANUP(buffer_free) struct buffer users = {0};
        if (!read_users(kept, users_name, &users) || users.size > 0)
            continue;

        spare_bytes += image->size;
        spare_count++;
        if (spare_bytes > SPARE_BYTES_MAX || spare_count > SPARE_IMAGES_MAX) {
            unlinkat(kept, image->name, 0);
            unlinkat(kept, users_name, 0);
        }
    }
}

static bool add_user(const char *user, struct error *error)
{
    struct image image;
    if (!image_open(&image, STDIN_FILENO, NULL, error))
        return false;
    CLEANUP(free_text) char *path = realpath(user, NULL);
    if (!path)
        return fail_errno(error, "cannot find %s", user);
    CLEANUP(close_fd) int kept = open_kept(error);
    if (kept < 0)
        return false;

    struct cached_name users_name = cached_name(&image.digest, USERS_SUFFIX);
    CLEANUP(buffer_free) struct buffer users = {0};
    bool has_image = has_file(kept, cached_name(&image.digest, CACHE_IMAGE_SUFFIX).text);
    bool has_users = read_users(kept, users_name.text, &users);
    if (has_image && !has_users)
        return true; /* it stays for good */

    if (!lists(&users, path)) {
        buffer_append(&users, path, strlen(path) + 1);
        if (!draft_write_file(kept, users_name.text, 0600, users.data, users.size, error))
            return false;
    }
    if (has_image)
        return true;

    trim(kept);
    return put_image(kept, &image, error);
}

int kept_add_main(char **words)
{
    struct error error;
    bool added = add_user(words[0] ? words[0] : "", &error);
    return cache_answer(added ? 0 : STATUS_REFUSED, -1, &error);
}

static bool is_unrecorded(int cache, const char *stamps_name)
{
    CLEANUP(close_fd) int fd = openat(cache, stamps_name, O_RDONLY | O_CLOEXEC);
    uint64_t version;
    if (fd < 0 || !read_exactly(fd, &version, sizeof version))
        return false;
    return version == UNRECORDED_STAMPS_VERSION;
}

static bool adopt(int cache, const char *name, struct error *error)
{
    CLEANUP(close_fd) int kept = open_kept(error);
    if (kept < 0)
        return false;

    /* Another cordon may have been first, and a damaged image is of use to nobody. */
    CLEANUP(close_fd) int fd = openat(cache, name, O_RDONLY | O_CLOEXEC);
    struct image image;
    if (fd < 0 || !image_open(&image, fd, NULL, error))
        return true;

    unlinkat(kept, cached_name(&image.digest, USERS_SUFFIX).text, 0);
    if (has_file(kept, cached_name(&image.digest, CACHE_IMAGE_SUFFIX).text))
        return true;
    return put_image(kept, &image, error);
}

void kept_adopt_unrecorded(int cache)
{
    CLEANUP(pool_free) struct pool pool = {0};
    CLEANUP(list_free) struct list images = {0};
    cached_list(&pool, cache, CACHE_IMAGE_SUFFIX, &images);

    for (size_t i = 0; i < images.count; i++) {
        const struct cached_file *image = images.items[i];
        const char *stamps_name = cached_sibling(&pool, image->name, CACHE_STAMPS_SUFFIX);
        if (!is_unrecorded(cache, stamps_name))
            continue;

        struct error error;
        if (!adopt(cache, image->name, &error)) {
            say("an earlier cordon's images cannot be kept for its checkpoints: %s", error.text);
            return;
        }
        unlinkat(cache, image->name, 0);
        unlinkat(cache, stamps_name, 0);
    }
}

char *kept_path(const struct digest *digest)
{
    struct error unused;
    CLEANUP(free_text) char *folder = state_folder(KEPT_FOLDER, &unused);
    if (!folder)
        return NULL;
    return xasprintf("%s/%s", folder, cached_name(digest, CACHE_IMAGE_SUFFIX).text);
}

int kept_open(const struct digest *digest)
{
    CLEANUP(free_text) char *path = kept_path(digest);
    return path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

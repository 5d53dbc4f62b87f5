#include "image/base/store.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "image/build/scratch.h"
#include "policy/keys.h"

#define NAME_SUFFIX     ".name"
#define NAMES_MAX       10000
#define STORE_BYTES_MAX (16 * GIB)

/* Another build may be about to open what is as new as this. */
#define SPARED_SECONDS (2 * 3600)

int store_open(struct error *error)
{
    return cache_open_folder("bases", error);
}

struct digest store_key(const struct digest *source, const char *tag)
{
    const uint64_t version = STORE_VERSION;
    struct sha256 hash = sha256_begin();
    sha256_add(&hash, &version, sizeof version);
    sha256_add(&hash, source, sizeof *source);
    sha256_add(&hash, tag, strlen(tag));
    return sha256_end(&hash);
}

static struct cached_name name_record(const char *locator)
{
    struct digest key = sha256_of(locator, strlen(locator));
    return cached_name(&key, NAME_SUFFIX);
}

bool store_read_name(int store, const char *locator, struct digest *digest)
{
    CLEANUP(close_fd) int fd = openat(store, name_record(locator).text, O_RDONLY | O_CLOEXEC);
    CLEANUP(buffer_free) struct buffer text = {0};
    if (fd < 0 || !read_to_end(fd, &text, sizeof(struct digest_text)))
        return false;
    return digest_parse(text.data, digest);
}

void store_stamp_name(int store, struct host *host, const char *locator)
{
    const char *link =
        pool_printf(host->pool, "/proc/self/fd/%d/%s", store, name_record(locator).text);
    const char *path = pool_keep(host->pool, realpath(link, NULL));
    if (!path || !host_resolve(host, path, NULL))
        host->unsettled = true;
}

bool store_record_name(int store, const char *locator, const struct digest *digest,
                       struct error *error)
{
    struct digest_text text = digest_format(digest);
    return draft_write_file(store, name_record(locator).text, 0600, text.text, strlen(text.text),
                            error);
}

static void trim_names(int store)
{
    CLEANUP(pool_free) struct pool pool = {0};
    CLEANUP(list_free) struct list names = {0};
    cached_list(&pool, store, NAME_SUFFIX, &names);
    cached_sort_newest_first(&names);

    for (size_t i = NAMES_MAX; i < names.count; i++) {
        const struct cached_file *name = names.items[i];
        unlinkat(store, name->name, 0);
    }
}

void store_trim(int store)
{
    trim_names(store);

    CLEANUP(pool_free) struct pool pool = {0};
    CLEANUP(list_free) struct list files = {0};
    CLEANUP(close_fd) int blobs = openat(store, STORE_BLOBS, O_PATH | O_DIRECTORY | O_CLOEXEC);
    cached_list(&pool, store, STORE_BASE_SUFFIX, &files);
    cached_list(&pool, store, STORE_ROOT_SUFFIX, &files);
    cached_list(&pool, store, STORE_TAR_SUFFIX, &files);
    cached_list(&pool, blobs, "", &files);
    cached_sort_newest_first(&files);

    uint64_t total = 0;
    for (size_t i = 0; i < files.count; i++) {
        const struct cached_file *file = files.items[i];
        total += file->size;
        if (total > STORE_BYTES_MAX && time(NULL) - file->used.tv_sec > SPARED_SECONDS)
            unlinkat(file->folder, file->name, 0);
    }
}

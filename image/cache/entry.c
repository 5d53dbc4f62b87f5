#include "image/cache/entry.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "base/io.h"
#include "image/cache/folder.h"
#include "image/image.h"
#include "image/stamps.h"

#define STAMPS_SIZE_MAX GIB

/* With its NUL, so that no two lists of words give the same bytes. */
static void add_word(struct sha256 *hash, const char *word)
{
    if (!word)
        word = "";
    sha256_add(hash, word, strlen(word) + 1);
}

struct digest entry_key(const struct recipe *recipe, const char *builder)
{
    struct sha256 hash = sha256_begin();
    sha256_add(&hash, &recipe->kind, sizeof recipe->kind);
    add_word(&hash, builder);
    add_word(&hash, recipe->folder);
    add_word(&hash, recipe->name ? basename(recipe->name) : NULL); /* it names the lock file */
    add_word(&hash, getenv("HOME"));                               /* it decides what is lent */

    sha256_add(&hash, &recipe->source_count, sizeof recipe->source_count);
    for (size_t i = 0; i < recipe->source_count; i++)
        add_word(&hash, recipe->sources[i]);

    sha256_add(&hash, recipe->text.data, recipe->text.size);
    return sha256_end(&hash);
}

static bool read_fresh_stamps(int cache, const struct digest *key, struct stamps_header *header)
{
    struct cached_name name = cached_name(key, CACHE_STAMPS_SUFFIX);
    CLEANUP(close_fd) int fd = openat(cache, name.text, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || !read_exactly(fd, header, sizeof *header))
        return false;
    if (header->version != STAMPS_VERSION)
        return false;

    CLEANUP(buffer_free) struct buffer stamps = {0};
    if (!read_to_end(fd, &stamps, STAMPS_SIZE_MAX))
        return false;
    return stamps_hold(stamps.data, stamps.size, header->count);
}

int entry_open(int cache, const struct digest *key)
{
    struct stamps_header header;
    if (!read_fresh_stamps(cache, key, &header))
        return -1;

    /* The two files are replaced one after the other, so the digest must tie them together. */
    int fd = cached_open(cache, cached_name(key, CACHE_IMAGE_SUFFIX).text);
    struct image image;
    struct error unused;
    if (fd >= 0 && !image_open(&image, fd, &header.digest, &unused))
        close_fd(&fd);
    return fd;
}

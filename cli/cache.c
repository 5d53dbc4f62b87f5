/*
 * A recipe's digest is the key to two files: the image, and the stamps of all that its build looked
 * at (image/stamps.h). They are a hit if every stamp holds. Anything else, damage included, is a
 * miss, and cordon-build makes both again.
 */
#include "cli/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "base/io.h"
#include "base/path.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/cache_fill.h"
#include "cli/options.h"
#include "image/recipe.h"
#include "image/stamps.h"

#define STAMPS_SIZE_MAX GIB

struct entry {
    int folder; /* or -1 */
    char key[2 * sizeof(struct digest) + 1];
};

static int open_or_make(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && make_folders(path, 0700))
        fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd;
}

int cache_open_folder(const char *name, struct error *error)
{
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool named = cache && cache[0] == '/';
    if (!named && (!home || home[0] != '/')) {
        error_set(error, false, "there is no cache folder: set HOME or XDG_CACHE_HOME");
        return -1;
    }
    char *path = xasprintf("%s%s/cordon/%s", named ? cache : home, named ? "" : "/.cache", name);
    int fd = open_or_make(path);
    struct stat status;
    if (fd < 0) {
        error_set(error, true, "cannot use the cache folder %s", path);
    } else if (fstat(fd, &status) != 0 || status.st_uid != geteuid() || (status.st_mode & 077)) {
        error_set(error, false, "the cache folder %s is open to other users: remove it", path);
        close(fd);
        fd = -1;
    }
    free(path);
    return fd;
}

static void make_key(const struct recipe *recipe, const char *builder, struct entry *entry)
{
    const char *words[] = {builder, recipe->folder, recipe->name ? basename(recipe->name) : ""};
    struct sha256 hash;
    sha256_begin(&hash);
    sha256_add(&hash, &recipe->source_count, sizeof recipe->source_count);
    for (size_t i = 0; i < ARRAY_COUNT(words); i++)
        sha256_add(&hash, words[i], strlen(words[i]) + 1);
    for (size_t i = 0; i < recipe->source_count; i++)
        sha256_add(&hash, recipe->sources[i], strlen(recipe->sources[i]) + 1);
    sha256_add(&hash, recipe->text.data, recipe->text.size);
    struct digest digest = sha256_end(&hash);
    text_hex(entry->key, &digest, sizeof digest);
}

static int open_part(const struct entry *entry, const char *suffix)
{
    char *name = xasprintf("%s%s", entry->key, suffix);
    int fd = openat(entry->folder, name, O_RDONLY | O_CLOEXEC);
    free(name);
    return fd;
}

static bool read_fresh_stamps(const struct entry *entry, struct stamps_header *header)
{
    int fd = open_part(entry, CACHE_STAMPS_SUFFIX);
    if (fd < 0)
        return false;
    struct buffer stamps = {0};
    bool fresh = read_exactly(fd, header, sizeof *header) && header->version == STAMPS_VERSION &&
                 read_to_end(fd, &stamps, STAMPS_SIZE_MAX) &&
                 stamps_hold(stamps.data, stamps.size, header->count);
    buffer_free(&stamps);
    close(fd);
    return fresh;
}

static bool open_hit(const struct entry *entry, struct image *image)
{
    struct stamps_header header;
    struct error unused;
    int fd = read_fresh_stamps(entry, &header) ? open_part(entry, CACHE_IMAGE_SUFFIX) : -1;
    if (fd < 0)
        return false;
    if (stamp_matches_fd(&header.image, fd) && image_open(image, fd, &header.digest, &unused))
        return true;
    close(fd);
    return false;
}

static bool start_builder(const struct recipe *recipe, const char *path, const struct entry *entry,
                          int channel, struct process *builder, struct error *error)
{
    int text = memfd_create("spec", MFD_CLOEXEC);
    if (text < 0)
        return fail_errno(error, "cannot pass the spec on");
    const char *scratch = getenv("TMPDIR");
    const char *fixed[] = {path,
                           CACHE_FILL_COMMAND,
                           entry->folder >= 0 ? entry->key : "",
                           scratch && *scratch ? scratch : "/tmp",
                           recipe->name ? recipe->name : "",
                           recipe->folder};
    struct words argv = {0};
    for (size_t i = 0; i < ARRAY_COUNT(fixed); i++)
        words_add(&argv, fixed[i]);
    for (size_t i = 0; i < recipe->source_count; i++)
        words_add(&argv, recipe->sources[i]);
    int fds[CACHE_FD_COUNT] = {text, -1, STDERR_FILENO, channel, entry->folder};
    bool ok =
        pwrite_all(text, recipe->text.data, recipe->text.size, 0)
            ? process_spawn(builder, &(struct spawn){path, argv.items, fds, CACHE_FD_COUNT, NULL},
                            error)
            : fail_errno(error, "cannot pass the spec on");
    free(argv.items);
    close(text);
    return ok;
}

static int fill(const struct recipe *recipe, const char *path, const struct entry *entry,
                struct image *image, struct error *error)
{
    int ends[2];
    if (!channel_pair(ends)) {
        error_set(error, true, "cannot start the builder");
        return STATUS_REFUSED;
    }
    struct process builder;
    bool started = start_builder(recipe, path, entry, ends[1], &builder, error);
    close(ends[1]);
    int fd = -1;
    struct message reply = {0, error->text, sizeof error->text - 1, &fd, 1};
    bool replied = started && channel_receive(ends[0], &reply);
    close(ends[0]);
    if (!started)
        return STATUS_REFUSED;
    int ended = process_wait(&builder);
    if (!replied) {
        error_set(error, false, "the build was stopped, with status %d", ended);
        return STATUS_REFUSED;
    }
    error->text[reply.size] = '\0';
    if (reply.type != 0 || image_open(image, fd, NULL, error))
        return (int)reply.type;
    close(fd);
    return STATUS_REFUSED;
}

static int open_built(struct recipe *recipe, const struct image_request *request,
                      struct image *image, struct error *error)
{
    char *builder = NULL;
    if (!recipe_add_sources(recipe, request->sources, request->source_count, error) ||
        !(builder = process_find_helper("cordon-build", error)))
        return STATUS_REFUSED;
    struct entry entry = {.folder = cache_open_folder("images", error)};
    if (entry.folder < 0)
        say("building afresh, because %s", error->text);
    make_key(recipe, builder, &entry);
    int status = open_hit(&entry, image) ? 0 : fill(recipe, builder, &entry, image, error);
    if (entry.folder >= 0)
        close(entry.folder);
    free(builder);
    if (status != 0 || !request->digest || digest_equal(&image->digest, request->digest))
        return status;
    error_set(error, false, "the spec builds to %s, not the expected %s",
              digest_format(&image->digest).text, digest_format(request->digest).text);
    close(image->fd);
    return STATUS_REFUSED;
}

static int open_program(const struct image_request *request, struct image *image,
                        struct error *error)
{
    struct recipe recipe = {0};
    int status = recipe_of_program(&recipe, request->program, error)
                     ? open_built(&recipe, request, image, error)
                     : STATUS_REFUSED;
    recipe_free(&recipe);
    return status;
}

int cache_open_image(const struct image_request *request, struct image *image, struct error *error)
{
    if (!request->path)
        return open_program(request, image, error);
    int fd = open(request->path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0) {
        error_set(error, true, "cannot open %s", request->path);
        return STATUS_REFUSED;
    }
    int status = STATUS_REFUSED;
    struct recipe recipe = {0};
    if (image_has_magic(fd)) {
        if (image_open(image, fd, request->digest, error))
            return 0;
        error_set(error, false, "%s: %s", request->path, error->text);
    } else if (recipe_read(&recipe, request->path, fd, error)) {
        status = open_built(&recipe, request, image, error);
    }
    recipe_free(&recipe);
    close(fd);
    return status;
}

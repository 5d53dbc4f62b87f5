/*
 * cordon-cache: from a spec or a bare program to its image, as image/cache/builder.h asks. It is
 * static and small, so that a hit costs little more than its stamps.
 *
 * A recipe's digest is the key to two files: the image, and the stamps of all that its build looked
 * at (image/stamps.h). They are a hit if every stamp holds. Anything else, damage included, is a
 * miss, and this process becomes cordon-build, which makes both again.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/channel.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "image/cache/fill.h"
#include "image/recipe.h"
#include "image/stamps.h"
#include "policy/keys.h"

#define STAMPS_SIZE_MAX GIB

struct entry {
    int folder; /* or -1 */
    char key[2 * sizeof(struct digest) + 1];
};

static void make_key(const struct recipe *recipe, const char *builder, struct entry *entry)
{
    const char *words[] = {builder, recipe->folder, recipe->name ? basename(recipe->name) : "",
                           getenv("HOME") ?: ""};
    struct sha256 hash = sha256_begin();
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

/* Returns the image's descriptor, or -1. */
static int open_hit(const struct entry *entry)
{
    struct stamps_header header;
    struct image image;
    struct error unused;
    int fd = read_fresh_stamps(entry, &header) ? open_part(entry, CACHE_IMAGE_SUFFIX) : -1;
    if (fd < 0)
        return -1;
    if (stamp_matches_fd(&header.image, fd) && image_open(&image, fd, &header.digest, &unused))
        return fd;
    close(fd);
    return -1;
}

/* Returns only on failure. */
static void become_builder(const struct recipe *recipe, const char *builder,
                           const struct entry *entry, struct error *error)
{
    const char *scratch = getenv("TMPDIR");
    const char *fixed[] = {builder,
                           CACHE_FILL_COMMAND,
                           entry->folder >= 0 ? entry->key : "",
                           scratch && *scratch ? scratch : "/tmp",
                           recipe->name ? recipe->name : "",
                           recipe->folder};
    const char **argv = xcalloc(ARRAY_COUNT(fixed) + recipe->source_count + 1, sizeof *argv);
    memcpy(argv, fixed, sizeof fixed);
    for (size_t i = 0; i < recipe->source_count; i++)
        argv[ARRAY_COUNT(fixed) + i] = recipe->sources[i];
    int text = memory_file("spec", recipe->text.data, recipe->text.size);
    if (text >= 0 && dup2(text, STDIN_FILENO) >= 0 &&
        (entry->folder < 0 ||
         (dup2(entry->folder, CACHE_FD_FOLDER) >= 0 && fcntl(CACHE_FD_FOLDER, F_SETFD, 0) == 0)))
        execve(builder, (char **)argv, environ);
    error_set(error, true, "cannot start %s", builder);
    free(argv);
}

static int find_image(const struct recipe *recipe, struct error *error)
{
    char *builder = process_find_helper("cordon-build", error);
    if (!builder)
        return -1;
    struct entry entry = {.folder = cache_open_folder("images", error)};
    if (entry.folder < 0)
        say("building afresh, because %s", error->text);
    make_key(recipe, builder, &entry);
    int image = open_hit(&entry);
    if (image < 0)
        become_builder(recipe, builder, &entry, error);
    free(builder);
    return image;
}

int main(int argc, char **argv)
{
    if (argc < 3 || (strcmp(argv[1], "spec") != 0 && strcmp(argv[1], "program") != 0)) {
        say("cordon-cache is a part of cordon: see `cordon --help`");
        return STATUS_REFUSED;
    }
    struct recipe recipe = {0};
    struct error error = {""};
    bool read = strcmp(argv[1], "spec") == 0 ? recipe_read(&recipe, argv[2], STDIN_FILENO, &error)
                                             : recipe_of_program(&recipe, argv[2], &error);
    int image = -1;
    if (read && recipe_add_sources(&recipe, (const char **)argv + 3, (size_t)argc - 3, &error))
        image = find_image(&recipe, &error);
    recipe_free(&recipe);
    int status = image < 0 ? STATUS_REFUSED : 0;
    struct message reply = {(uint32_t)status, error.text, strlen(error.text), &image, status == 0};
    return channel_send_message(CACHE_FD_CHANNEL, &reply) ? status : STATUS_REFUSED;
}

#include "image/base/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "image/build/stage.h"

#define CHUNK_SIZE (128 * KIB)
#define WHITEOUT   ".wh."
#define OPAQUE     ".wh..wh..opq"

/* Two readers in a row, so that the bytes between them can be hashed. */
struct reader {
    struct unpacker *unpacker;
    const struct extent *archive;
    uint64_t position, inflated;
    struct archive *inflater, *tar;
    struct sha256 hash;
    struct tree_node *root, *lower;
    char stored[CHUNK_SIZE], plain[CHUNK_SIZE], data[CHUNK_SIZE];
};

static const char *cause(struct archive *archive)
{
    const char *text = archive_error_string(archive);
    return text ? text : "it is damaged";
}

static la_ssize_t read_stored(struct archive *archive, void *context, const void **bytes)
{
    struct reader *reader = context;
    size_t size = MIN(CHUNK_SIZE, reader->archive->size - reader->position);
    if (!extent_read(reader->archive, reader->stored, size, reader->position)) {
        archive_set_error(archive, errno, "%s", strerror(errno));
        return -1;
    }
    reader->position += size;
    *bytes = reader->stored;
    return (la_ssize_t)size;
}

static la_ssize_t read_plain(struct archive *archive, void *context, const void **bytes)
{
    struct reader *reader = context;
    la_ssize_t size = archive_read_data(reader->inflater, reader->plain, CHUNK_SIZE);
    if (size < 0 || (reader->inflated += (uint64_t)size) > UNPACK_BYTES_MAX) {
        archive_set_error(archive, EIO, "%s",
                          size < 0 ? cause(reader->inflater) : "it is too large");
        return -1;
    }
    sha256_add(&reader->hash, reader->plain, (size_t)size);
    *bytes = reader->plain;
    return size;
}

static bool unreadable(const struct reader *reader, struct archive *archive)
{
    return fail(reader->unpacker->error, "not a readable tar archive: %s", cause(archive));
}

static bool open_reader(struct reader *reader)
{
    struct archive_entry *entry;
    archive_read_support_filter_gzip(reader->inflater);
    archive_read_support_filter_zstd(reader->inflater);
    archive_read_support_filter_xz(reader->inflater);
    archive_read_support_filter_bzip2(reader->inflater);
    archive_read_support_format_raw(reader->inflater);
    archive_read_support_format_tar(reader->tar);
    if (archive_read_open(reader->inflater, reader, NULL, read_stored, NULL) != ARCHIVE_OK ||
        archive_read_next_header(reader->inflater, &entry) != ARCHIVE_OK)
        return unreadable(reader, reader->inflater);
    return archive_read_open(reader->tar, reader, NULL, read_plain, NULL) == ARCHIVE_OK ||
           unreadable(reader, reader->tar);
}

/* The list is the pool's. A leading slash means the archive's own root. */
static bool split_path(struct unpacker *unpacker, const char *path, struct list *names)
{
    if (!path || strlen(path) >= PATH_MAX)
        return fail(unpacker->error, "a path is missing, or longer than %d bytes", PATH_MAX - 1);
    pool_split(&unpacker->pool, path, "/", names);
    pool_keep(&unpacker->pool, names->items);
    size_t kept = 0;
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], ".") != 0)
            names->items[kept++] = names->items[i];
    names->count = kept;
    if (list_has_text(names, ".."))
        return fail(unpacker->error, "a path may not hold \"..\"");
    return kept <= STAGE_DEPTH_MAX ||
           fail(unpacker->error, "a path is deeper than %d folders", STAGE_DEPTH_MAX);
}

struct tree_node *unpack_find(struct unpacker *unpacker, struct tree_node *root, const char *path)
{
    struct list names = {0};
    struct tree_node *node = split_path(unpacker, path, &names) ? root : NULL;
    for (size_t i = 0; node && i < names.count; i++)
        node = tree_find(node, names.items[i]);
    return node;
}

static struct tree_node *add_folder(struct unpacker *unpacker, struct tree_node *parent,
                                    const char *name)
{
    struct tree_node *node =
        tree_add(&unpacker->tree, parent, name, S_IFDIR | 0755, NULL, unpacker->error);
    if (node)
        node->mtime.tv_sec = STAGE_MTIME;
    return node;
}

struct tree_node *unpack_new_root(struct unpacker *unpacker)
{
    return add_folder(unpacker, unpacker->tree.root,
                      pool_printf(&unpacker->pool, "%zu", unpacker->tree.entry_count));
}

static struct tree_node *make_parents(struct reader *reader, const struct list *names)
{
    struct tree_node *folder = reader->root;
    for (size_t i = 0; folder && i + 1 < names->count; i++) {
        const char *name = names->items[i];
        struct tree_node *next = tree_find(folder, name);
        if (next && !S_ISDIR(next->mode)) {
            error_set(reader->unpacker->error, false, "its path goes through %s, which is %s", name,
                      next->target ? "a symbolic link" : "a file");
            return NULL;
        }
        folder = next ? next : add_folder(reader->unpacker, folder, name);
    }
    return folder;
}

static bool spool_data(struct reader *reader, struct archive_entry *entry, struct member *member)
{
    struct unpacker *unpacker = reader->unpacker;
    if ((uint64_t)archive_entry_size(entry) > UNPACK_BYTES_MAX - unpacker->spool_size)
        return fail(unpacker->error, "the base unpacks to more than %llu GiB",
                    UNPACK_BYTES_MAX / GIB);
    member->offset = unpacker->spool_size;
    la_ssize_t size;
    while ((size = archive_read_data(reader->tar, reader->data, CHUNK_SIZE)) > 0) {
        member->size += (uint64_t)size;
        if (member->size > (uint64_t)archive_entry_size(entry))
            return fail(unpacker->error, "it holds more than its header says");
        if (!pwrite_all(unpacker->spool, reader->data, (size_t)size, unpacker->spool_size))
            return fail_errno(unpacker->error, "cannot write a temporary file");
        unpacker->spool_size += (uint64_t)size;
    }
    return size == 0 || unreadable(reader, reader->tar);
}

/* Owners are dropped, and so are the set-user-id and set-group-id bits. */
static void describe(struct unpacker *unpacker, struct tree_node *node, struct archive_entry *entry)
{
    node->mode = (node->mode & S_IFMT) | (node->target ? 0777 : archive_entry_perm(entry) & 01777);
    node->mtime = (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    node->data = pool_new(&unpacker->pool, sizeof(struct member));
}

static bool add_hard_link(struct reader *reader, struct tree_node *folder, const char *name,
                          const char *path)
{
    struct unpacker *unpacker = reader->unpacker;
    struct tree_node *node = unpack_find(unpacker, reader->root, path);
    if (!node && reader->lower)
        node = unpack_find(unpacker, reader->lower, path);
    if (!node || !S_ISREG(node->mode))
        return fail(unpacker->error,
                    "it is a hard link to %s, which is not an earlier regular file", path);
    tree_remove(folder, name);
    return tree_link(&unpacker->tree, folder, name, node, unpacker->error);
}

static bool add_entry(struct reader *reader, struct archive_entry *entry)
{
    struct unpacker *unpacker = reader->unpacker;
    struct list names = {0};
    if (!split_path(unpacker, archive_entry_pathname(entry), &names))
        return false;
    mode_t type = archive_entry_filetype(entry);
    const char *hard_link = archive_entry_hardlink(entry);
    if (names.count == 0)
        return S_ISDIR(type) || fail(unpacker->error, "the root must be a folder");
    /* Most root file systems carry a few device files, and the guest makes its own /dev. */
    if (names.count > 1 && strcmp(names.items[0], "dev") == 0 && !hard_link && !S_ISDIR(type) &&
        !S_ISREG(type) && !S_ISLNK(type))
        return true;

    const char *name = names.items[names.count - 1];
    struct tree_node *folder = make_parents(reader, &names);
    if (!folder)
        return false;
    if (hard_link)
        return add_hard_link(reader, folder, name, hard_link);
    struct tree_node *node = tree_find(folder, name);
    if (!node || !S_ISDIR(node->mode) || !S_ISDIR(type)) {
        tree_remove(folder, name);
        node = tree_add(&unpacker->tree, folder, name, type, archive_entry_symlink(entry),
                        unpacker->error);
    }
    if (!node)
        return false;
    describe(unpacker, node, entry);
    return !S_ISREG(type) || spool_data(reader, entry, node->data);
}

static bool read_entries(struct reader *reader)
{
    struct error *error = reader->unpacker->error;
    struct archive_entry *entry;
    /* A warning is about a name that is not in the C locale, and leaves its bytes as they are. */
    for (int result; (result = archive_read_next_header(reader->tar, &entry)) != ARCHIVE_EOF;) {
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return unreadable(reader, reader->tar);
        const char *path = archive_entry_pathname(entry);
        if (!add_entry(reader, entry))
            return fail(error, "%.300s: %s", path ? path : "an entry", error->text);
    }
    /* The digest covers the padding after the last entry too. */
    const void *unused;
    la_ssize_t size;
    while ((size = read_plain(reader->tar, reader, &unused)) > 0)
        continue;
    return size == 0 || unreadable(reader, reader->tar);
}

bool unpack_tar(struct unpacker *unpacker, const struct extent *archive, struct tree_node *root,
                struct tree_node *lower, struct digest *digest)
{
    struct reader *reader = xcalloc(1, sizeof *reader);
    reader->unpacker = unpacker;
    reader->archive = archive;
    reader->root = root;
    reader->lower = lower;
    reader->inflater = archive_read_new();
    reader->tar = archive_read_new();
    reader->hash = sha256_begin();
    bool ok = reader->inflater && reader->tar ? open_reader(reader) && read_entries(reader)
                                              : fail(unpacker->error, "out of memory");
    if (digest)
        *digest = sha256_end(&reader->hash);
    archive_read_free(reader->tar);
    archive_read_free(reader->inflater);
    free(reader);
    return ok;
}

static bool is_whiteout(const char *name)
{
    return strncmp(name, WHITEOUT, strlen(WHITEOUT)) == 0;
}

static bool merge_entry(struct unpacker *unpacker, struct tree_node *lower,
                        const struct tree_entry *entry)
{
    struct tree_node *old = tree_find(lower, entry->name), *new = entry->node;
    if (old && old->target && S_ISDIR(new->mode) && !new->data)
        return fail(unpacker->error,
                    "a path goes through %s, which is a symbolic link in a lower layer",
                    entry->name);
    if (!old || !S_ISDIR(old->mode) || !S_ISDIR(new->mode)) {
        tree_remove(lower, entry->name);
        if (!S_ISDIR(new->mode))
            return tree_link(&unpacker->tree, lower, entry->name, new, unpacker->error);
        old = add_folder(unpacker, lower, entry->name);
    }
    if (old && new->data) {
        old->mode = new->mode;
        old->mtime = new->mtime;
    }
    return old && unpack_merge(unpacker, old, new);
}

/* Whiteouts hide only what lower layers hold, wherever they stand in their own. */
bool unpack_merge(struct unpacker *unpacker, struct tree_node *lower, struct tree_node *layer)
{
    size_t count;
    if (tree_find(layer, OPAQUE)) {
        struct tree_entry *hidden = tree_list(lower, &count);
        for (size_t i = 0; i < count; i++)
            tree_remove(lower, hidden[i].name);
        free(hidden);
    }
    struct tree_entry *entries = tree_list(layer, &count);
    for (size_t i = 0; i < count; i++)
        if (is_whiteout(entries[i].name))
            tree_remove(lower, entries[i].name + strlen(WHITEOUT));
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = is_whiteout(entries[i].name) || merge_entry(unpacker, lower, &entries[i]);
    free(entries);
    return ok;
}

/*
 * Two of libarchive's readers stand in a row. The first only decompresses, and the second parses
 * the tar, so the bytes between them can be counted and hashed. The archive is hostile.
 */
#include "image/base/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/io.h"
#include "image/build/stage.h"

#define CHUNK_SIZE     (128 * KIB)
#define TAR_BLOCK_SIZE 512

struct reader {
    struct unpacker *unpacker;
    struct tree_node *root;
    struct tree_node *lower; /* NULL unless the archive is a layer */

    const struct extent *archive;
    uint64_t stored_size; /* read from the archive so far */
    uint64_t plain_size;  /* given by the inflater so far */
    bool at_end;          /* of what the inflater gives */
    struct sha256 hash;

    struct archive *inflater, *tar;
    char stored[CHUNK_SIZE], plain[CHUNK_SIZE], data[CHUNK_SIZE];
};

static const char *cause(struct archive *archive)
{
    const char *text = archive_error_string(archive);
    return text ? text : "it is damaged";
}

static bool unreadable(const struct reader *reader, struct archive *archive)
{
    return fail(reader->unpacker->error, "not a readable tar archive: %s", cause(archive));
}

static la_ssize_t read_stored(struct archive *archive, void *context, const void **bytes)
{
    struct reader *reader = context;
    size_t size = MIN(CHUNK_SIZE, reader->archive->size - reader->stored_size);
    if (!extent_read(reader->archive, reader->stored, size, reader->stored_size)) {
        archive_set_error(archive, errno, "%s", strerror(errno));
        return -1;
    }

    reader->stored_size += size;
    *bytes = reader->stored;
    return (la_ssize_t)size;
}

static la_ssize_t read_plain(struct archive *archive, void *context, const void **bytes)
{
    struct reader *reader = context;
    *bytes = reader->plain;
    if (reader->at_end)
        return 0;

    la_ssize_t size = archive_read_data(reader->inflater, reader->plain, CHUNK_SIZE);
    if (size < 0) {
        archive_set_error(archive, EIO, "%s", cause(reader->inflater));
        return -1;
    }
    reader->plain_size += (uint64_t)size;
    if (reader->plain_size > UNPACK_BYTES_MAX) {
        archive_set_error(archive, EIO, "it is too large");
        return -1;
    }
    sha256_add(&reader->hash, reader->plain, (size_t)size);
    reader->at_end = size == 0;

    /* Some tools end a layer at the last byte of its last file. libarchive needs a whole block. */
    if (reader->at_end && reader->lower) {
        memset(reader->plain, 0, TAR_BLOCK_SIZE);
        return (la_ssize_t)(ROUND_UP(reader->plain_size, TAR_BLOCK_SIZE) - reader->plain_size);
    }
    return size;
}

static bool open_reader(struct reader *reader)
{
    archive_read_support_filter_gzip(reader->inflater);
    archive_read_support_filter_zstd(reader->inflater);
    archive_read_support_filter_xz(reader->inflater);
    archive_read_support_filter_bzip2(reader->inflater);
    archive_read_support_format_raw(reader->inflater);
    archive_read_support_format_tar(reader->tar);
    if (reader->lower) {
        archive_read_support_format_empty(reader->inflater);
        archive_read_support_format_empty(reader->tar);
    }

    if (archive_read_open(reader->inflater, reader, NULL, read_stored, NULL) != ARCHIVE_OK)
        return unreadable(reader, reader->inflater);

    struct archive_entry *whole;
    int result = archive_read_next_header(reader->inflater, &whole);
    reader->at_end = result == ARCHIVE_EOF;
    if (result != ARCHIVE_OK && !reader->at_end)
        return unreadable(reader, reader->inflater);

    if (archive_read_open(reader->tar, reader, NULL, read_plain, NULL) != ARCHIVE_OK)
        return unreadable(reader, reader->tar);
    return true;
}

/* A leading slash means the archive's own root, and ".." is worked out from the text alone. */
static bool check_path(const char *path, struct error *error)
{
    if (!path || strlen(path) >= PATH_MAX)
        return fail(error, "a path is missing, or longer than %d bytes", PATH_MAX - 1);

    CLEANUP(pool_free) struct pool pool = {0};
    struct list names = pool_words(&pool, path, "/");
    int depth = 0;
    for (size_t i = 0; i < names.count; i++) {
        if (strcmp(names.items[i], "..") == 0)
            depth--;
        else if (strcmp(names.items[i], ".") != 0)
            depth++;

        if (depth < 0)
            return fail(error, "its path leaves the archive by \"..\"");
        if (depth > STAGE_DEPTH_MAX)
            return fail(error, "a path is deeper than %d folders", STAGE_DEPTH_MAX);
    }
    return true;
}

static bool spool_data(struct reader *reader, struct archive_entry *entry, struct member *member)
{
    struct unpacker *unpacker = reader->unpacker;
    uint64_t stated_size = (uint64_t)archive_entry_size(entry);
    uint64_t start = (uint64_t)archive_filter_bytes(reader->tar, 0);
    if (stated_size > UNPACK_BYTES_MAX - unpacker->spool_size)
        return fail(unpacker->error, "the base unpacks to more than %llu GiB",
                    UNPACK_BYTES_MAX / GIB);

    member->offset = unpacker->spool_size;
    for (;;) {
        la_ssize_t size = archive_read_data(reader->tar, reader->data, CHUNK_SIZE);
        if (size < 0)
            return unreadable(reader, reader->tar);
        if (size == 0)
            break;

        member->size += (uint64_t)size;
        if (member->size > stated_size)
            return fail(unpacker->error, "it holds more than its header says");
        if (!pwrite_all(unpacker->spool, reader->data, (size_t)size, unpacker->spool_size))
            return fail_errno(unpacker->error, "cannot write a temporary file");
        unpacker->spool_size += (uint64_t)size;
    }

    /* The zeros that read_plain adds may stand for padding, but not for a file's bytes. */
    if (archive_entry_sparse_count(entry) == 0 && start + stated_size > reader->plain_size)
        return fail(unpacker->error, "the archive ends inside it");
    return true;
}

static bool describe(struct unpacker *unpacker, struct tree_node *node, struct archive_entry *entry)
{
    uint64_t owner = (uint64_t)archive_entry_uid(entry);
    uint64_t group = (uint64_t)archive_entry_gid(entry);
    if (owner >= UINT32_MAX || group >= UINT32_MAX)
        return fail(unpacker->error, "its owner or group is a number that Linux does not have");

    mode_t permissions = node->target ? 0777 : archive_entry_perm(entry) & ALLPERMS;
    node->mode = (node->mode & S_IFMT) | permissions;
    node->owner = (uid_t)owner;
    node->group = (gid_t)group;
    node->mtime = (struct timespec){archive_entry_mtime(entry), archive_entry_mtime_nsec(entry)};
    node->data = pool_new(&unpacker->pool, sizeof(struct member));
    return true;
}

static bool is_special(mode_t type)
{
    return !S_ISDIR(type) && !S_ISREG(type) && !S_ISLNK(type);
}

static bool add_hard_link(struct reader *reader, struct tree_node *folder, const char *name,
                          const char *target)
{
    struct unpacker *unpacker = reader->unpacker;
    if (!check_path(target, unpacker->error))
        return false;

    struct tree_node *node = unpack_find(unpacker, reader->root, target);
    if (!node && reader->lower)
        node = unpack_find(unpacker, reader->lower, target);
    if (!node && path_is_within(path_normal(&unpacker->pool, target), "/dev"))
        return true; /* it was left out */
    if (!node || S_ISDIR(node->mode))
        return fail(unpacker->error, "it is a hard link to %s, which is not an earlier file",
                    target);

    tree_remove(folder, name);
    return tree_link(&unpacker->tree, folder, name, node, unpacker->error);
}

/* An entry replaces whatever had its name, but a folder that is described again keeps its files. */
static struct tree_node *make_node(struct unpacker *unpacker, struct tree_node *folder,
                                   const char *name, struct archive_entry *entry)
{
    mode_t type = archive_entry_filetype(entry);
    struct tree_node *old = tree_find(folder, name);
    if (old && S_ISDIR(old->mode) && S_ISDIR(type))
        return old;

    tree_remove(folder, name);
    if (S_ISDIR(type))
        return unpack_add_folder(unpacker, folder, name);
    if (is_special(type))
        return tree_add_special(&unpacker->tree, folder, name, type, unpacker->error);
    return tree_add(&unpacker->tree, folder, name, type, archive_entry_symlink(entry),
                    unpacker->error);
}

static bool add_entry(struct reader *reader, struct archive_entry *entry)
{
    struct unpacker *unpacker = reader->unpacker;
    mode_t type = archive_entry_filetype(entry);
    const char *hard_link = archive_entry_hardlink(entry);
    if (!check_path(archive_entry_pathname(entry), unpacker->error))
        return false;

    CLEANUP(pool_free) struct pool pool = {0};
    const char *path = path_normal(&pool, archive_entry_pathname(entry));
    if (strcmp(path, "/") == 0 && !S_ISDIR(type))
        return fail(unpacker->error, "the root must be a folder");
    if (strcmp(path, "/") == 0)
        return true;

    /* Most root file systems carry a few device files, and the guest makes its own /dev. */
    if (!hard_link && is_special(type) && path_is_within(path, "/dev"))
        return true;

    struct tree_node *folder =
        unpack_enter(unpacker, reader->root, reader->root, path_folder(&pool, path));
    if (!folder)
        return false;
    if (hard_link)
        return add_hard_link(reader, folder, path_name(path), hard_link);

    struct tree_node *node = make_node(unpacker, folder, path_name(path), entry);
    if (!node)
        return false;
    if (!describe(unpacker, node, entry))
        return false;
    if (S_ISREG(type))
        return spool_data(reader, entry, node->data);
    return true;
}

static bool read_entries(struct reader *reader)
{
    struct error *error = reader->unpacker->error;
    for (;;) {
        struct archive_entry *entry;
        int result = archive_read_next_header(reader->tar, &entry);
        if (result == ARCHIVE_EOF)
            break;
        /* A warning is about a name that is not in the C locale, whose bytes stay as they are. */
        if (result != ARCHIVE_OK && result != ARCHIVE_WARN)
            return unreadable(reader, reader->tar);

        const char *path = archive_entry_pathname(entry);
        if (!add_entry(reader, entry))
            return fail(error, "%.300s: %s", path ? path : "an entry", error->text);
    }

    /* The digest covers the padding after the last entry too. */
    const void *unused;
    while (!reader->at_end)
        if (read_plain(reader->tar, reader, &unused) < 0)
            return unreadable(reader, reader->tar);
    return true;
}

static bool read_archive(struct reader *reader)
{
    if (!reader->inflater || !reader->tar)
        return fail(reader->unpacker->error, "out of memory");
    if (!open_reader(reader))
        return false;
    return read_entries(reader);
}

bool tar_unpack_layer(struct unpacker *unpacker, const struct extent *archive,
                      struct tree_node *root, struct tree_node *lower, struct digest *digest)
{
    struct reader *reader = xcalloc(1, sizeof *reader);
    reader->unpacker = unpacker;
    reader->archive = archive;
    reader->root = root;
    reader->lower = lower;
    reader->inflater = archive_read_new();
    reader->tar = archive_read_new();
    reader->hash = sha256_begin();

    bool ok = read_archive(reader);
    *digest = sha256_end(&reader->hash);

    archive_read_free(reader->tar);
    archive_read_free(reader->inflater);
    free(reader);
    return ok;
}

bool tar_unpack(struct unpacker *unpacker, const struct extent *archive, struct tree_node *root)
{
    struct digest unused;
    return tar_unpack_layer(unpacker, archive, root, NULL, &unused);
}

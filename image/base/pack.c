#include "image/base/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "image/base/store.h"
#include "image/base/unpack.h"

#define LAYOUT_DEPTH_MAX 2 /* blobs/sha256/ */
#define LAYOUT_MARK      "{\"imageLayoutVersion\":\"1.0.0\"}"

struct packer {
    struct stage *stage;
    int out;             /* or -1 */
    struct archive *tar; /* if a layout is being written to `out` */
    uint64_t size;
    struct error *error;
};

static bool cannot_write(const struct packer *packer)
{
    return fail(packer->error, "cannot write a temporary file: %s",
                archive_error_string(packer->tar));
}

static bool write_piece(void *context, char *piece, size_t size)
{
    struct packer *packer = context;
    packer->size += size;
    progress_show(&packer->stage->progress, "reading the base", packer->size / MIB, "MiB");

    if (packer->out < 0)
        return true;
    if (packer->tar && archive_write_data(packer->tar, piece, size) != (la_ssize_t)size)
        return cannot_write(packer);
    if (!packer->tar && !write_all(packer->out, piece, size))
        return fail_errno(packer->error, "cannot write a temporary file");
    return true;
}

static bool begin_member(struct packer *packer, const char *name, uint64_t size)
{
    if (size > UNPACK_BYTES_MAX - packer->size)
        return fail(packer->error, "it is above the limit of %llu GiB", UNPACK_BYTES_MAX / GIB);
    if (!packer->tar)
        return true;

    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, S_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)size);
    int result = archive_write_header(packer->tar, entry);
    archive_entry_free(entry);
    if (result < ARCHIVE_WARN)
        return cannot_write(packer);
    return true;
}

static bool begin_layout(struct packer *packer)
{
    if (packer->out < 0)
        return true;

    packer->tar = archive_write_new();
    archive_write_set_format_gnutar(packer->tar);
    if (archive_write_open_fd(packer->tar, packer->out) != ARCHIVE_OK)
        return cannot_write(packer);
    return true;
}

/* Releases the tar, and returns whether all has gone well. */
static bool end_layout(struct packer *packer, bool ok)
{
    if (ok && packer->tar && archive_write_close(packer->tar) != ARCHIVE_OK)
        ok = cannot_write(packer);
    archive_write_free(packer->tar);
    return ok;
}

/* Returns the file's digest, or NULL. */
static const struct digest *pack_host_file(struct packer *packer, const struct host_file *file,
                                           const char *name)
{
    struct origin origin = {.file = file, .size = file->stamp.size};
    struct extent extent;
    if (!begin_member(packer, name, origin.size))
        return NULL;
    if (!stage_open(packer->stage, &origin, &extent, packer->error))
        return NULL;

    struct digest *digest = pool_new(&packer->stage->pool, sizeof *digest);
    bool copied = extent_digest(&extent, write_piece, packer, digest, packer->error);
    bool unchanged = stage_close(&origin, &extent, packer->error);
    return copied && unchanged ? digest : NULL;
}

/* `prefix` is how much of each path to leave out of its name. */
static bool pack_host_folder(struct packer *packer, struct host_file *folder, struct source *source,
                             size_t prefix, unsigned depth)
{
    CLEANUP(list_free) struct list entries = {0};
    if (!host_list(&packer->stage->host, folder, &entries, packer->error))
        return false;

    for (size_t i = 0; i < entries.count; i++) {
        struct host_file *file = entries.items[i];
        if (S_ISDIR(file->stamp.mode)) {
            if (depth < LAYOUT_DEPTH_MAX &&
                !pack_host_folder(packer, file, source, prefix, depth + 1))
                return false;
            continue;
        }

        struct source_member member = {.name = file->path + prefix, .mode = S_IFREG};
        member.digest = pack_host_file(packer, file, member.name);
        if (!member.digest)
            return false;
        source_add_member(&packer->stage->pool, source, member);
    }
    return true;
}

bool pack_host_base(struct stage *stage, struct host_file *file, struct source *source, int out,
                    struct error *error)
{
    struct packer packer = {.stage = stage, .out = out, .error = error};
    if (!S_ISDIR(file->stamp.mode)) {
        source->digest = pack_host_file(&packer, file, NULL);
        return source->digest != NULL;
    }

    if (!host_resolve(&stage->host, path_join(&stage->pool, file->path, "oci-layout"), NULL))
        return fail(error, "it is a folder, but no OCI layout. To take a folder as it is, list it "
                           "in `files` with `to: /`");
    bool ok = begin_layout(&packer);
    if (ok)
        ok = pack_host_folder(&packer, file, source, strlen(file->path) + 1, 0);
    return end_layout(&packer, ok);
}

static bool pack_text(struct packer *packer, const char *name, const char *text)
{
    if (!begin_member(packer, name, strlen(text)))
        return false;
    return write_piece(packer, (char *)text, strlen(text));
}

static bool pack_blob(struct packer *packer, int store, const char *name)
{
    struct pool *pool = &packer->stage->pool;
    CLEANUP(close_fd)
    int fd = openat(store, path_join(pool, STORE_BLOBS, name), O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(packer->error, "cannot read the layer %s", name);
    futimens(fd, NULL); /* it has been used */

    struct extent extent = {fd, 0, (uint64_t)file_status(fd).st_size};
    struct digest unused;
    if (!begin_member(packer, path_join(pool, "blobs/sha256", name), extent.size))
        return false;
    return extent_digest(&extent, write_piece, packer, &unused, packer->error);
}

static bool pack_fetched_files(struct packer *packer, int store, const struct fetched *fetched)
{
    if (!pack_text(packer, "oci-layout", LAYOUT_MARK))
        return false;
    if (!pack_text(packer, "index.json", fetched->index.data))
        return false;

    for (size_t i = 0; i < fetched->blobs.count; i++)
        if (!pack_blob(packer, store, fetched->blobs.items[i]))
            return false;
    return true;
}

bool pack_fetched_base(struct stage *stage, int store, const struct fetched *fetched, int out,
                       struct error *error)
{
    struct packer packer = {.stage = stage, .out = out, .error = error};
    bool ok = begin_layout(&packer);
    if (ok)
        ok = pack_fetched_files(&packer, store, fetched);
    return end_layout(&packer, ok);
}

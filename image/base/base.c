/*
 * The builder's side of a base. It copies the base to a temporary file, hashing it on the way, so
 * the digest that is recorded is that of the bytes that are unpacked. It trusts nothing in the
 * helper's listing.
 */
#include "image/base/base.h"

#include <archive.h>
#include <archive_entry.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/json.h"
#include "base/process.h"
#include "image/base/helper.h"
#include "image/base/unpack.h"
#include "image/build/scratch.h"

#define LISTING_SIZE_MAX GIB
#define LAYOUT_DEPTH_MAX 2 /* blobs/sha256/ */

struct copy {
    struct stage *stage;
    struct source *source;
    int fd;
    uint64_t size;
    struct archive *tar; /* if a folder is being packed */
    struct error *error;
};

static bool copy_piece(void *context, char *piece, size_t size)
{
    struct copy *copy = context;
    copy->size += size;
    progress_show(&copy->stage->progress, "reading the base", copy->size / MIB, "MiB");
    return (copy->tar ? archive_write_data(copy->tar, piece, size) == (la_ssize_t)size
                      : write_all(copy->fd, piece, size)) ||
           fail_errno(copy->error, "cannot write a temporary file");
}

static bool copy_file(struct copy *copy, const struct host_file *file, const struct digest **digest)
{
    struct stage *stage = copy->stage;
    struct origin origin = {.file = file, .size = file->stamp.size};
    struct extent extent;
    if (origin.size > UNPACK_BYTES_MAX - copy->size)
        return fail(copy->error, "it is above the limit of %llu GiB", UNPACK_BYTES_MAX / GIB);
    if (!stage_open(stage, &origin, &extent, copy->error))
        return false;
    struct digest *found = pool_new(&stage->pool, sizeof *found);
    *digest = found;
    bool ok = extent_digest(&extent, copy_piece, copy, found, copy->error);
    return stage_close(&origin, &extent, copy->error) && ok;
}

static bool pack_file(struct copy *copy, const struct host_file *file, const char *name)
{
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, name);
    archive_entry_set_mode(entry, S_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)file->stamp.size);
    int result = archive_write_header(copy->tar, entry);
    archive_entry_free(entry);
    struct source_member member = {.name = name, .mode = S_IFREG};
    if (result < ARCHIVE_WARN)
        return fail(copy->error, "cannot copy %s: %s", file->path, archive_error_string(copy->tar));
    if (!copy_file(copy, file, &member.digest))
        return false;
    source_add_member(&copy->stage->pool, copy->source, member);
    return true;
}

static bool pack_folder(struct copy *copy, struct host_file *folder, size_t prefix, unsigned depth)
{
    struct list entries = {0};
    bool ok = host_list(&copy->stage->host, folder, &entries, copy->error);
    for (size_t i = 0; ok && i < entries.count; i++) {
        struct host_file *file = entries.items[i];
        if (!S_ISDIR(file->stamp.mode))
            ok = pack_file(copy, file, file->path + prefix);
        else if (depth < LAYOUT_DEPTH_MAX)
            ok = pack_folder(copy, file, prefix, depth + 1);
    }
    list_free(&entries);
    return ok;
}

/* A layout in a folder is packed into a tar, so that the helper has one kind of input. */
static bool pack_layout(struct copy *copy, struct host_file *folder)
{
    struct stage *stage = copy->stage;
    if (!host_resolve(&stage->host, path_join(&stage->pool, folder->path, "oci-layout"), NULL))
        return fail(copy->error, "it is a folder, but no OCI layout. To take a folder as it is, "
                                 "list it in `files` with `to: /`");
    copy->tar = archive_write_new();
    archive_write_set_format_gnutar(copy->tar);
    bool ok = archive_write_open_fd(copy->tar, copy->fd) == ARCHIVE_OK
                  ? pack_folder(copy, folder, strlen(folder->path) + 1, 0)
                  : fail(copy->error, "cannot write a temporary file");
    if (ok && archive_write_close(copy->tar) != ARCHIVE_OK)
        ok =
            fail(copy->error, "cannot write a temporary file: %s", archive_error_string(copy->tar));
    archive_write_free(copy->tar);
    return ok;
}

static bool run_helper(struct stage *stage, int archive, int listing, struct buffer *out,
                       struct error *error)
{
    int fds[BASE_FD_COUNT] = {-1, -1, -1, archive, stage->spool, listing};
    const char *argv[] = {"cordon-build", BASE_HELPER_COMMAND, NULL};
    struct process helper;
    if (!process_spawn(&helper, &(struct spawn){process_self(), argv, fds, BASE_FD_COUNT, NULL},
                       error))
        return false;
    while (poll(&(struct pollfd){.fd = helper.fd, .events = POLLIN}, 1, 100) == 0)
        progress_show(&stage->progress, "unpacking the base",
                      (uint64_t)lseek(stage->spool, 0, SEEK_END) / MIB, "MiB");
    int status = process_wait(&helper);
    if (!read_to_end(listing, out, LISTING_SIZE_MAX))
        return fail_errno(error, "cannot read the list of its files");
    if (status == EXIT_FAILURE && out->size > 0)
        return fail(error, "%s", out->data);
    return status == EXIT_SUCCESS || fail(error, "unpacking it failed, with status %d", status);
}

static bool read_strings(struct pool *pool, const json_t *settings, const char *key,
                         struct strings *out)
{
    const json_t *array = json_object_get(settings, key);
    out->count = json_array_size(array);
    out->items = pool_new(pool, (out->count + 1) * sizeof *out->items);
    for (size_t i = 0; i < out->count; i++) {
        const char *text = json_string_value(json_array_get(array, i));
        if (!text)
            return false;
        out->items[i] = pool_printf(pool, "%s", text);
    }
    return !array || json_is_null(array) || json_is_array(array);
}

static bool read_settings(struct pool *pool, const char *line, size_t size,
                          struct base_defaults *defaults, struct error *error)
{
    json_t *settings = json_parse_object(line, size, error);
    const char *workdir = json_get_text(settings, "WorkingDir");
    defaults->workdir = workdir && *workdir ? path_normal(pool, workdir) : NULL;
    bool ok = settings && read_strings(pool, settings, "Entrypoint", &defaults->entrypoint) &&
              read_strings(pool, settings, "Cmd", &defaults->command) &&
              read_strings(pool, settings, "Env", &defaults->env);
    json_decref(settings);
    return ok || fail(error, "its Entrypoint, Cmd or Env is not a list of strings");
}

static bool add_record(struct stage *stage, struct list *nodes, const struct base_record *record,
                       const char *name, const char *target, struct error *error)
{
    if (record->parent >= nodes->count || record->same_as >= nodes->count ||
        record->offset > UNPACK_BYTES_MAX || record->size > UNPACK_BYTES_MAX)
        return fail(error, "the list of its files is damaged");
    struct tree_node *parent = nodes->items[record->parent];
    size_t depth = 1;
    for (const struct tree_node *up = parent; up != stage->tree.root; up = up->parent)
        if (++depth > STAGE_DEPTH_MAX)
            return fail(error, "a path is deeper than %d folders", STAGE_DEPTH_MAX);
    if (record->same_as) {
        list_add(nodes, nodes->items[record->same_as]);
        return tree_link(&stage->tree, parent, name, nodes->items[record->same_as], error);
    }
    mode_t mode = record->mode & (S_IFMT | 01777);
    struct tree_node *node = tree_add(&stage->tree, parent, name, mode, target, error);
    if (!node)
        return false;
    node->mtime = record->mtime;
    if (S_ISREG(mode)) {
        struct origin *origin = node->data = pool_new(&stage->pool, sizeof *origin);
        *origin = (struct origin){.offset = record->offset, .size = record->size};
    }
    list_add(nodes, node);
    return true;
}

/* A buffer ends in a NUL, so no string in the listing runs past it. */
static bool read_listing(struct stage *stage, const struct buffer *listing,
                         struct base_defaults *defaults, struct error *error)
{
    const char *end = listing->data + listing->size, *at = strchrnul(listing->data, '\n');
    bool ok =
        read_settings(&stage->pool, listing->data, (size_t)(at - listing->data), defaults, error);
    struct list nodes = {0};
    list_add(&nodes, stage->tree.root);
    struct base_record record;
    while (ok && end - at > (ptrdiff_t)sizeof record + 1) {
        memcpy(&record, at + 1, sizeof record);
        const char *name = at + 1 + sizeof record;
        const char *target = MIN(name + strlen(name) + 1, end);
        at = target + strlen(target);
        ok = add_record(stage, &nodes, &record, name, target, error);
    }
    list_free(&nodes);
    return ok;
}

bool base_add(struct stage *stage, const char *path, const char *name, int scratch,
              struct base_defaults *defaults, struct error *error)
{
    stage->has_base = true;
    struct host_file *file = host_resolve(&stage->host, path, NULL);
    if (!file)
        return fail_errno(error, "cannot read the base %s", path);
    struct copy copy = {stage, stage_add_source(stage, "base", name), -1, 0, NULL, error};
    struct buffer listing = {0};
    int listing_fd = -1;
    bool ok = (copy.fd = draft_open_scratch(scratch, error)) >= 0 &&
              (listing_fd = draft_open_scratch(scratch, error)) >= 0 &&
              (S_ISDIR(file->stamp.mode) ? pack_layout(&copy, file)
                                         : copy_file(&copy, file, &copy.source->digest)) &&
              run_helper(stage, copy.fd, listing_fd, &listing, error) &&
              read_listing(stage, &listing, defaults, error);
    buffer_free(&listing);
    if (copy.fd >= 0)
        close(copy.fd);
    if (listing_fd >= 0)
        close(listing_fd);
    return ok || fail(error, "the base %s: %s", name, error->text);
}

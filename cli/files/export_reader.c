#include "cli/files/export_reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "guest/abi/export.h"

#define INPUT_SIZE (256 * KIB)

struct reader {
    int fd;
    char input[INPUT_SIZE];
    size_t start, end; /* of what is unread in it */

    const struct export_sink *sink;
    struct tree *tree;
    struct export_totals *totals;
    uint64_t quota, target_bytes;

    struct tree_node *folder;  /* the innermost open one, or NULL after the root's end */
    size_t depth, path_length; /* of that folder; its path has a final slash */
    struct tree_node *file;    /* the one that data may follow */
    uint64_t file_size, file_filled;
    struct buffer files; /* every file's node, by number */

    enum export_result failure;
    struct error *error;
};

#define refuse(reader, result, ...)                                                                \
    ((reader)->failure = (result), fail((reader)->error, __VA_ARGS__))
#define broken(reader, what) fail((reader)->error, "the task sent a malformed tree: %s", what)

static bool has_input(struct reader *reader)
{
    if (reader->start == reader->end) {
        ssize_t count = read(reader->fd, reader->input, INPUT_SIZE);
        reader->start = 0;
        reader->end = count > 0 ? (size_t)count : 0;
    }
    return reader->start < reader->end;
}

/* Returns the next 1 to `most` bytes, which last until the next call; or NULL. */
static const char *take_some(struct reader *reader, uint64_t most, size_t *size)
{
    if (!has_input(reader)) {
        (void)refuse(reader, EXPORT_CUT, "the task ended without sending all of its files");
        return NULL;
    }
    *size = MIN(most, reader->end - reader->start);
    reader->start += *size;
    return reader->input + reader->start - *size;
}

static bool take(struct reader *reader, void *out, size_t size)
{
    for (size_t done = 0, piece; done < size; done += piece) {
        const char *bytes = take_some(reader, size - done, &piece);
        if (!bytes)
            return false;
        memcpy((char *)out + done, bytes, piece);
    }
    return true;
}

/* `out` has room for the NUL. */
static bool take_text(struct reader *reader, char *out, size_t size)
{
    out[size] = '\0';
    return take(reader, out, size) && (strlen(out) == size || broken(reader, "a NUL in a name"));
}

static bool charge(struct reader *reader, uint64_t size)
{
    if (size > reader->quota - reader->totals->bytes)
        return refuse(reader, EXPORT_OVER_QUOTA, "its files are larger than its size allows");
    reader->totals->bytes += size;
    return true;
}

static bool take_name(struct reader *reader, const struct export_record *record, char *name)
{
    uint64_t allowed = export_entries_allowed(reader->quota);
    if (++reader->totals->entries > allowed)
        return refuse(reader, EXPORT_OVER_QUOTA,
                      "it has more than the %" PRIu64 " entries that its size allows", allowed);
    if (!take_text(reader, name, record->name_size))
        return false;
    return reader->path_length + record->name_size <= EXPORT_PATH_MAX ||
           fail(reader->error, "the path of \"%s\" is longer than %d bytes", name, EXPORT_PATH_MAX);
}

static bool take_target(struct reader *reader, const struct export_record *record, char *target)
{
    if (record->size > EXPORT_TARGET_MAX)
        return broken(reader, "a link's target is too long");
    reader->target_bytes += record->size;
    if (reader->target_bytes > EXPORT_TARGETS_MAX)
        return fail(reader->error, "its symbolic links take more than 64MiB together");
    return take_text(reader, target, record->size);
}

static bool read_entry(struct reader *reader, const struct export_record *record, mode_t type)
{
    char name[EXPORT_NAME_MAX + 1], target[EXPORT_TARGET_MAX + 1];
    if (record->mtime_ns >= NS_PER_SECOND || record->offset || (S_ISDIR(type) && record->size))
        return broken(reader, "a field is out of range");
    if (!take_name(reader, record, name) || !charge(reader, record->size) ||
        (S_ISLNK(type) && !take_target(reader, record, target)))
        return false;
    if (S_ISDIR(type) && reader->depth == EXPORT_DEPTH_MAX)
        return fail(reader->error, "\"%s\" is more than %d folders deep", name, EXPORT_DEPTH_MAX);

    mode_t mode = type | (S_ISLNK(type) ? 0777 : record->mode & 0777U);
    struct tree_node *node = tree_add(reader->tree, reader->folder, name, mode,
                                      S_ISLNK(type) ? target : NULL, reader->error);
    if (!node)
        return false;
    node->mtime = (struct timespec){record->mtime, record->mtime_ns};
    node->data = xstrdup(name);
    if (S_ISDIR(type)) {
        reader->folder = node;
        reader->depth++;
        reader->path_length += record->name_size + 1U;
    } else if (S_ISREG(type)) {
        reader->file = node;
        reader->file_size = record->size;
        reader->file_filled = 0;
        buffer_append(&reader->files, &node, sizeof(struct tree_node *));
    }
    return !reader->sink->add || reader->sink->add(reader->sink->context, node, reader->error);
}

static bool read_link(struct reader *reader, const struct export_record *record)
{
    char name[EXPORT_NAME_MAX + 1];
    if (record->offset >= reader->files.size / sizeof(struct tree_node *))
        return broken(reader, "a hard link to a file that was not sent");
    struct tree_node *file = ((struct tree_node **)reader->files.data)[record->offset];
    return take_name(reader, record, name) &&
           tree_link(reader->tree, reader->folder, name, file, reader->error) &&
           (!reader->sink->link ||
            reader->sink->link(reader->sink->context, name, file, reader->error));
}

static bool read_data(struct reader *reader, const struct export_record *record)
{
    if (!reader->file || record->name_size || !record->size ||
        record->offset < reader->file_filled || record->offset > reader->file_size ||
        record->size > reader->file_size - record->offset)
        return broken(reader, "data lies outside its file");
    reader->file_filled = record->offset + record->size;
    size_t size;
    for (uint64_t at = record->offset; at < reader->file_filled; at += size) {
        const char *bytes = take_some(reader, reader->file_filled - at, &size);
        if (!bytes || !reader->sink->write(reader->sink->context, reader->file, at, bytes, size,
                                           reader->error))
            return false;
    }
    return true;
}

static bool finish_file(struct reader *reader)
{
    struct tree_node *file = reader->file;
    reader->file = NULL;
    return !file ||
           reader->sink->finish(reader->sink->context, file, reader->file_size, reader->error);
}

static bool finish_folder(struct reader *reader)
{
    struct tree_node *folder = reader->folder;
    reader->folder = reader->depth ? folder->parent : NULL;
    if (!reader->folder)
        return true;
    reader->depth--;
    reader->path_length -= strlen(folder->data) + 1;
    return reader->sink->finish(reader->sink->context, folder, 0, reader->error);
}

static bool read_record(struct reader *reader, const struct export_record *record)
{
    if (record->type != EXPORT_DATA && !finish_file(reader))
        return false;
    switch (record->type) {
    case EXPORT_FOLDER:
        return read_entry(reader, record, S_IFDIR);
    case EXPORT_FILE:
        return read_entry(reader, record, S_IFREG);
    case EXPORT_SYMLINK:
        return read_entry(reader, record, S_IFLNK);
    case EXPORT_LINK:
        return read_link(reader, record);
    case EXPORT_DATA:
        return read_data(reader, record);
    case EXPORT_END:
        return finish_folder(reader);
    default:
        return broken(reader, "a record of no known type");
    }
}

static bool read_stream(struct reader *reader, bool *unchanged)
{
    struct export_header header;
    struct export_record record;
    if (!take(reader, &header, sizeof header))
        return false;
    if (header.magic != EXPORT_MAGIC || header.version != EXPORT_VERSION)
        return broken(reader, "it is not of a version that this cordon reads");
    while (reader->folder && !*unchanged) {
        if (!take(reader, &record, sizeof record))
            return false;
        *unchanged = record.type == EXPORT_UNCHANGED && !reader->totals->entries;
        if (!*unchanged && !read_record(reader, &record))
            return false;
    }
    return !has_input(reader) || broken(reader, "bytes follow its end");
}

enum export_result export_read(int fd, uint64_t quota, const struct export_sink *sink,
                               struct tree *tree, struct export_totals *totals, struct error *error)
{
    struct reader *reader = xcalloc(1, sizeof *reader);
    *totals = (struct export_totals){0};
    reader->fd = fd;
    reader->sink = sink;
    reader->tree = tree;
    reader->totals = totals;
    reader->quota = quota;
    reader->folder = tree->root;
    reader->failure = EXPORT_FAILED;
    reader->error = error;
    bool unchanged = false;
    enum export_result result = !read_stream(reader, &unchanged) ? reader->failure
                                : unchanged                      ? EXPORT_SAME
                                                                 : EXPORT_WHOLE;
    buffer_free(&reader->files);
    free(reader);
    return result;
}

void export_tree_free(struct tree *tree)
{
    for (struct tree_node *node = tree->newest; node; node = node->older)
        free(node->data);
    tree_free(tree);
}

void export_path(const struct tree_node *node, struct buffer *out)
{
    if (node->parent->data) {
        export_path(node->parent, out);
        buffer_append_text(out, "/");
    }
    buffer_append_text(out, node->data);
}

/*
 * One function for each rule of the stream's grammar. Each starts with its first record in hand,
 * and leaves in hand the record that follows its own.
 */
#include "launcher/files/export_reader.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "guest/abi/export.h"

#define PAYLOAD_SIZE (256 * KIB)

struct reader {
    int fd;
    uint64_t quota;
    const struct export_sink *sink;
    struct tree *tree;
    struct unpack_report *report;
    uint64_t target_bytes;
    struct buffer files; /* every file's node, by number */

    struct export_record record; /* the one in hand */
    char name[EXPORT_NAME_MAX + 1];
    char *payload; /* a link's target, or a piece of data */
};

#define refuse(reader, why, ...)                                                                   \
    ((reader)->report->result = (why), fail(&(reader)->report->error, __VA_ARGS__))
#define broken(reader, what) refuse(reader, EXPORT_FAILED, "the task sent a malformed tree: " what)

static bool take(struct reader *reader, void *out, size_t size)
{
    return read_exactly(reader->fd, out, size) ||
           refuse(reader, EXPORT_CUT, "the task ended without sending all of its files");
}

static bool take_record(struct reader *reader)
{
    return take(reader, &reader->record, sizeof reader->record);
}

/* `out` has room for the NUL. */
static bool take_text(struct reader *reader, char *out, size_t size)
{
    out[size] = '\0';
    return take(reader, out, size) && (strlen(out) == size || broken(reader, "a NUL in a name"));
}

/* `path_length` is that of the whole path, with this name. */
static bool take_name(struct reader *reader, size_t path_length)
{
    uint64_t allowed = export_entries_allowed(reader->quota);
    if (++reader->report->entries > allowed)
        return refuse(reader, EXPORT_OVER_QUOTA,
                      "it has more than the %" PRIu64 " entries that its size allows", allowed);
    return take_text(reader, reader->name, reader->record.name_size) &&
           (path_length <= EXPORT_PATH_MAX ||
            refuse(reader, EXPORT_FAILED, "the path of \"%s\" is longer than %d bytes",
                   reader->name, EXPORT_PATH_MAX));
}

/* Checks the fields of a folder, a file or a symbolic link, and takes a link's target. */
static bool take_fields(struct reader *reader)
{
    const struct export_record *record = &reader->record;
    if (record->mtime_ns >= NS_PER_SECOND || record->offset ||
        (record->type == EXPORT_FOLDER && record->size))
        return broken(reader, "a field is out of range");
    if (record->size > reader->quota - reader->report->bytes)
        return refuse(reader, EXPORT_OVER_QUOTA, "its files are larger than its size allows");
    reader->report->bytes += record->size;
    if (record->type != EXPORT_SYMLINK)
        return true;
    if (record->size > EXPORT_TARGET_MAX)
        return broken(reader, "a link's target is too long");
    if ((reader->target_bytes += record->size) > EXPORT_TARGETS_MAX)
        return refuse(reader, EXPORT_FAILED, "its symbolic links take more than 64MiB together");
    return take_text(reader, reader->payload, record->size);
}

/* Adds the entry that has been taken to the tree and the sink. NULL on failure. */
static struct tree_node *add_node(struct reader *reader, struct tree_node *folder)
{
    static const mode_t types[] = {
        [EXPORT_FOLDER] = S_IFDIR, [EXPORT_FILE] = S_IFREG, [EXPORT_SYMLINK] = S_IFLNK | 0777};
    mode_t mode = types[reader->record.type] | (reader->record.mode & 0777U);
    struct tree_node *node =
        tree_add(reader->tree, folder, reader->name, mode, reader->payload, &reader->report->error);
    if (!node)
        return NULL;
    node->mtime = (struct timespec){reader->record.mtime, reader->record.mtime_ns};
    return !reader->sink->add || reader->sink->add(reader->sink->unpacker, node) ? node : NULL;
}

static bool read_link(struct reader *reader, struct tree_node *folder)
{
    if (reader->record.offset >= reader->files.size / sizeof(struct tree_node *))
        return broken(reader, "a hard link to a file that was not sent");
    struct tree_node *file = ((struct tree_node **)reader->files.data)[reader->record.offset];
    return tree_link(reader->tree, folder, reader->name, file, &reader->report->error) &&
           (!reader->sink->link ||
            reader->sink->link(reader->sink->unpacker, reader->name, file)) &&
           take_record(reader);
}

static bool read_file(struct reader *reader, struct tree_node *file)
{
    const struct export_sink *sink = reader->sink;
    const struct export_record *data = &reader->record;
    buffer_append(&reader->files, &file, sizeof(struct tree_node *));
    for (uint64_t size = reader->record.size, filled = 0; take_record(reader);) {
        if (data->type != EXPORT_DATA)
            return sink->finish(sink->unpacker, file, size);
        if (data->name_size || !data->size || data->offset < filled || data->offset > size ||
            data->size > size - data->offset)
            return broken(reader, "data lies outside its file");
        filled = data->offset + data->size;
        for (uint64_t at = data->offset; at < filled; at += PAYLOAD_SIZE) {
            size_t piece = MIN(filled - at, PAYLOAD_SIZE);
            if (!take(reader, reader->payload, piece) ||
                !sink->write(sink->unpacker, file, at, piece, reader->payload))
                return false;
        }
    }
    return false;
}

/* `length` is that of the folder's path, with a final slash. */
static bool read_entry(struct reader *reader, struct tree_node *folder, size_t depth, size_t length)
{
    uint8_t type = reader->record.type;
    length += reader->record.name_size;
    if (type == EXPORT_LINK)
        return take_name(reader, length) && read_link(reader, folder);
    if (type == EXPORT_DATA)
        return broken(reader, "data lies outside its file");
    if (type != EXPORT_FOLDER && type != EXPORT_FILE && type != EXPORT_SYMLINK)
        return broken(reader, "a record of no known type");
    if (!take_name(reader, length) || !take_fields(reader))
        return false;
    if (type == EXPORT_FOLDER && depth == EXPORT_DEPTH_MAX)
        return refuse(reader, EXPORT_FAILED, "\"%s\" is more than %d folders deep", reader->name,
                      EXPORT_DEPTH_MAX);
    struct tree_node *node = add_node(reader, folder);
    if (type != EXPORT_FOLDER)
        return node && (type == EXPORT_FILE ? read_file(reader, node) : take_record(reader));
    bool valid = node && take_record(reader);
    while (valid && reader->record.type != EXPORT_END)
        valid = read_entry(reader, node, depth + 1, length + 1);
    return valid && reader->sink->finish(reader->sink->unpacker, node, 0) && take_record(reader);
}

static bool read_stream(struct reader *reader)
{
    struct export_header header;
    if (!take(reader, &header, sizeof header))
        return false;
    if (header.magic != EXPORT_MAGIC || header.version != EXPORT_VERSION)
        return broken(reader, "it is not of a version that this cordon reads");
    bool valid = take_record(reader), unchanged = reader->record.type == EXPORT_UNCHANGED;
    while (valid && !unchanged && reader->record.type != EXPORT_END)
        valid = read_entry(reader, reader->tree->root, 0, 0);
    return valid &&
           (read(reader->fd, reader->payload, 1) <= 0 || broken(reader, "bytes follow its end"));
}

void export_read(int fd, uint64_t quota, const struct export_sink *sink, struct tree *tree,
                 struct unpack_report *report)
{
    CLEANUP(free_text) char *payload = xcalloc(1, PAYLOAD_SIZE);
    struct reader reader = {fd, quota, sink, tree, report, .payload = payload};
    tree_init(tree);
    report->result = EXPORT_FAILED; /* if the tree or the sink refuses */
    if (read_stream(&reader))
        report->result = reader.record.type == EXPORT_UNCHANGED ? EXPORT_SAME : EXPORT_WHOLE;
    buffer_free(&reader.files);
}

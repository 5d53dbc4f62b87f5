/*
 * One function for each rule of the stream's grammar. Each starts with its first record in hand,
 * and leaves in hand the record that follows its own.
 */
#include "cli/files/export_reader.h"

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

static bool take_target(struct reader *reader, uint64_t size)
{
    if (size > EXPORT_TARGET_MAX)
        return broken(reader, "a link's target is too long");
    if ((reader->target_bytes += size) > EXPORT_TARGETS_MAX)
        return refuse(reader, EXPORT_FAILED, "its symbolic links take more than 64MiB together");
    return take_text(reader, reader->payload, size);
}

/* Adds the entry in hand, whose name has been taken, to the tree and the sink. */
static bool add_node(struct reader *reader, struct tree_node *folder, mode_t mode,
                     struct tree_node **node)
{
    const struct export_record *record = &reader->record;
    struct unpack_report *report = reader->report;
    if (record->mtime_ns >= NS_PER_SECOND || record->offset || (S_ISDIR(mode) && record->size))
        return broken(reader, "a field is out of range");
    if (record->size > reader->quota - report->bytes)
        return refuse(reader, EXPORT_OVER_QUOTA, "its files are larger than its size allows");
    report->bytes += record->size;
    if ((S_ISLNK(mode) && !take_target(reader, record->size)) ||
        !(*node =
              tree_add(reader->tree, folder, reader->name, mode, reader->payload, &report->error)))
        return false;
    (*node)->mtime = (struct timespec){record->mtime, record->mtime_ns};
    return !reader->sink->add || reader->sink->add(reader->sink->unpacker, *node);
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

/* Reads a folder's entries, and leaves its EXPORT_END in hand. Its path has a final slash. */
static bool read_entries(struct reader *reader, struct tree_node *folder, size_t depth,
                         size_t folder_length)
{
    const struct export_record *record = &reader->record;
    bool valid = true;
    while (valid && record->type != EXPORT_END) {
        struct tree_node *node;
        mode_t mode = record->mode & 0777;
        size_t length = folder_length + record->name_size;
        switch (record->type) {
        case EXPORT_FOLDER:
            valid = take_name(reader, length) &&
                    (depth < EXPORT_DEPTH_MAX ||
                     refuse(reader, EXPORT_FAILED, "\"%s\" is more than %d folders deep",
                            reader->name, EXPORT_DEPTH_MAX)) &&
                    add_node(reader, folder, S_IFDIR | mode, &node) && take_record(reader) &&
                    read_entries(reader, node, depth + 1, length + 1) &&
                    reader->sink->finish(reader->sink->unpacker, node, 0) && take_record(reader);
            break;
        case EXPORT_FILE:
            valid = take_name(reader, length) && add_node(reader, folder, S_IFREG | mode, &node) &&
                    read_file(reader, node);
            break;
        case EXPORT_SYMLINK:
            valid = take_name(reader, length) && add_node(reader, folder, S_IFLNK | 0777, &node) &&
                    take_record(reader);
            break;
        case EXPORT_LINK:
            valid = take_name(reader, length) && read_link(reader, folder);
            break;
        case EXPORT_DATA:
            return broken(reader, "data lies outside its file");
        default:
            return broken(reader, "a record of no known type");
        }
    }
    return valid;
}

static bool read_stream(struct reader *reader)
{
    struct export_header header;
    if (!take(reader, &header, sizeof header))
        return false;
    if (header.magic != EXPORT_MAGIC || header.version != EXPORT_VERSION)
        return broken(reader, "it is not of a version that this cordon reads");
    return take_record(reader) &&
           (reader->record.type == EXPORT_UNCHANGED ||
            read_entries(reader, reader->tree->root, 0, 0)) &&
           (read(reader->fd, reader->payload, 1) <= 0 || broken(reader, "bytes follow its end"));
}

void export_read(int fd, uint64_t quota, const struct export_sink *sink, struct tree *tree,
                 struct unpack_report *report)
{
    CLEANUP(free_text) char *payload = xcalloc(1, PAYLOAD_SIZE);
    struct reader reader = {fd, quota, sink, tree, report, .payload = payload};
    report->result = EXPORT_FAILED; /* if the tree or the sink refuses */
    if (read_stream(&reader))
        report->result = reader.record.type == EXPORT_UNCHANGED ? EXPORT_SAME : EXPORT_WHOLE;
    buffer_free(&reader.files);
}

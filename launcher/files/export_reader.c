/*
 * Every byte that this file reads comes from the guest, and is trusted in nothing. It runs only in
 * the confined helper (helper.c).
 *
 * The reader takes one record at a time, and remembers which folder and which file are open. It
 * does not recurse, so no depth of folders can exhaust its stack. image/tree.c checks each name.
 *
 * A stream can go wrong in two ways. One that breaks the grammar or passes the quota is refused
 * whole. But an honest program can make an entry that the host cannot hold, such as a folder that
 * is too deep. That entry is read, charged to the quota and dropped, and the rest is kept.
 *
 * If the sink fails, as on a full disk, the rest of the stream is still read. The guest sends its
 * trees one after another, and those that follow may be going to another disk.
 */
#include "launcher/files/export_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "guest/abi/erofs.h"
#include "guest/abi/export.h"

#define INPUT_SIZE (256 * KIB)

/* The file that EXPORT_DATA records belong to. */
struct open_file {
    bool is_open, is_kept;
    struct tree_node *node; /* NULL if it is being dropped */
    uint64_t size, filled;
};

struct reader {
    const struct export_source *source;
    const struct export_sink *sink;
    struct tree *tree;
    struct unpack_report *report;

    /* What has been read from the source. The bytes from `start` to `end` are not yet taken. */
    char *input;
    size_t start, end;

    struct tree_node *folder; /* the innermost open folder that is kept */
    size_t depth;             /* of that folder; the root's is 0 */
    size_t path_length;       /* of its path, with a final slash */
    uint64_t dropped_depth;   /* how many folders are open inside it, all being dropped */
    struct open_file file;

    struct buffer files; /* every file's node by number, or NULL for one that was dropped */
    uint64_t data_bytes, target_bytes, work_told;

    bool sink_has_failed; /* it is called no more */
    struct error sinks_error;
};

/* A record that makes a name, with the text that follows it. */
struct entry {
    struct export_record record;
    char name[EXPORT_NAME_MAX + 1];
    char target[EXPORT_TARGET_MAX + 1];
};

#define refuse(reader, why, ...)                                                                   \
    ((reader)->report->result = (why), fail(&(reader)->report->error, __VA_ARGS__))
#define broken(reader, what) refuse(reader, EXPORT_FAILED, "the task sent a malformed tree: " what)

const char *export_path_of(const struct tree_node *node, struct buffer *path)
{
    if (node->parent->name) {
        export_path_of(node->parent, path);
        buffer_append_text(path, "/");
    }
    buffer_append_text(path, node->name ?: "");
    return path->data;
}

static void heed_sink(struct reader *reader, bool has_succeeded)
{
    if (has_succeeded)
        return;
    reader->sink_has_failed = true;
    reader->sinks_error = reader->report->error;
}

/* Waits until there is a byte to take. False at the end of the source. */
static bool has_input(struct reader *reader)
{
    if (reader->start < reader->end)
        return true;

    ssize_t size = TEMP_FAILURE_RETRY(read(reader->source->fd, reader->input, INPUT_SIZE));
    if (size <= 0)
        return false;
    reader->start = 0;
    reader->end = (size_t)size;

    uint64_t work = export_work(reader->report->entries, reader->data_bytes);
    if (reader->source->tell_progress)
        reader->source->tell_progress(work - reader->work_told);
    reader->work_told = work;
    return true;
}

/* Takes between 1 and `most` bytes, which stay where they are until the next call. */
static bool take_piece(struct reader *reader, uint64_t most, const char **piece, size_t *size)
{
    if (!has_input(reader))
        return refuse(reader, EXPORT_CUT, "the task ended without sending all of its files");

    *piece = reader->input + reader->start;
    *size = MIN(most, reader->end - reader->start);
    reader->start += *size;
    return true;
}

static bool take(struct reader *reader, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        const char *piece;
        size_t piece_size;
        if (!take_piece(reader, size - done, &piece, &piece_size))
            return false;
        memcpy((char *)out + done, piece, piece_size);
        done += piece_size;
    }
    return true;
}

/* `out` has room for the NUL. */
static bool take_text(struct reader *reader, char *out, size_t size)
{
    if (!take(reader, out, size))
        return false;

    out[size] = '\0';
    if (strlen(out) != size)
        return broken(reader, "a NUL in a name");
    return true;
}

static bool lies_in_base(const struct export_record *record, uint64_t base_size)
{
    return record->type == EXPORT_FILE && record->offset < base_size / EROFS_BLOCK_SIZE &&
           record->size <= base_size - record->offset * EROFS_BLOCK_SIZE;
}

/* Takes the name and any target that follow an entry's record, and charges it to the quota. */
static bool take_entry(struct reader *reader, struct entry *entry)
{
    const struct export_record *record = &entry->record;
    struct unpack_report *report = reader->report;
    uint64_t quota = reader->source->quota;

    if (report->entries == export_entries_allowed(quota))
        return refuse(reader, EXPORT_OVER_QUOTA,
                      "it has more than the %" PRIu64 " entries that its size allows",
                      report->entries);
    report->entries++;

    if (!take_text(reader, entry->name, record->name_size))
        return false;
    if (record->type == EXPORT_LINK)
        return true;

    if (record->mtime_ns >= NS_PER_SECOND ||
        (record->offset != 0 && !lies_in_base(record, report->base_size)) ||
        (record->type == EXPORT_FOLDER && record->size != 0))
        return broken(reader, "a field is out of range");
    if (record->size > quota - report->bytes)
        return refuse(reader, EXPORT_OVER_QUOTA, "its files are larger than its size allows");
    report->bytes += record->size;

    if (record->type != EXPORT_SYMLINK)
        return true;
    if (record->size > EXPORT_TARGET_MAX)
        return broken(reader, "a link's target is too long");
    reader->target_bytes += record->size;
    return take_text(reader, entry->target, record->size);
}

static void note_loss(struct reader *reader, const char *name, const char *cause)
{
    struct unpack_report *report = reader->report;
    report->lost++;
    if (report->lost > 1)
        return;

    CLEANUP(buffer_free) struct buffer path = {0};
    export_path_of(reader->folder, &path);
    error_set(&report->first_loss, false, "\"%s\" in \"%.200s%s\", %s", name,
              path.size ? path.data : ".", path.size > 200 ? "..." : "", cause);
}

/* Why the host cannot hold an entry of the open folder, or NULL if it can. */
static const char *find_obstacle(const struct reader *reader, const struct entry *entry)
{
    const struct export_sink *sink = reader->sink;
    uint8_t type = entry->record.type;
    _Static_assert(EXPORT_DEPTH_MAX == 256 && EXPORT_PATH_MAX == 4095 &&
                       EXPORT_TARGETS_MAX == 64 * MIB,
                   "the messages name the limits");

    if (type == EXPORT_FOLDER && reader->depth == EXPORT_DEPTH_MAX)
        return "which is more than 256 folders deep";
    if (reader->path_length + entry->record.name_size > EXPORT_PATH_MAX)
        return "whose path is longer than 4095 bytes";
    if (type == EXPORT_SYMLINK && reader->target_bytes > EXPORT_TARGETS_MAX)
        return "since the symbolic links take more than 64MiB together";
    if (reader->depth == 0 && sink->is_reserved && sink->is_reserved(entry->name))
        return "since that name is cordon's own";
    return NULL;
}

/* Decides whether an entry is dropped. A dropped folder counts as one loss, whatever it holds. */
static bool is_dropped(struct reader *reader, const struct entry *entry)
{
    if (reader->dropped_depth > 0)
        return true;

    const char *obstacle = find_obstacle(reader, entry);
    if (obstacle)
        note_loss(reader, entry->name, obstacle);
    return obstacle != NULL;
}

/* Adds a folder, a file or a symbolic link to the tree and the sink. NULL on failure. */
static struct tree_node *add_node(struct reader *reader, const struct entry *entry)
{
    static const mode_t types[] = {
        [EXPORT_FOLDER] = S_IFDIR, [EXPORT_FILE] = S_IFREG, [EXPORT_SYMLINK] = S_IFLNK | 0777};
    const struct export_record *record = &entry->record;
    const struct export_sink *sink = reader->sink;

    /* The setuid, setgid and sticky bits end here. */
    mode_t mode = types[record->type] | (record->mode & 0777U);
    struct tree_node *node = tree_add(reader->tree, reader->folder, entry->name, mode,
                                      entry->target, &reader->report->error);
    if (!node)
        return NULL;
    node->mtime = (struct timespec){record->mtime, record->mtime_ns};
    node->first_block = (uint32_t)record->offset;

    if (sink->add && !reader->sink_has_failed)
        heed_sink(reader, sink->add(sink->context, node));
    return node;
}

static bool add_hard_link(struct reader *reader, const struct entry *entry)
{
    const struct export_sink *sink = reader->sink;
    uint64_t number = entry->record.offset;
    if (number >= reader->files.size / sizeof(struct tree_node *))
        return broken(reader, "a hard link to a file that was not sent");

    struct tree_node *file = ((struct tree_node **)reader->files.data)[number];
    if (!file) {
        note_loss(reader, entry->name, "which is a hard link to a file that was left out");
        return true;
    }

    if (!tree_link(reader->tree, reader->folder, entry->name, file, &reader->report->error))
        return false;
    if (sink->link && !reader->sink_has_failed)
        heed_sink(reader, sink->link(sink->context, entry->name, file));
    return true;
}

static void finish_node(struct reader *reader, struct tree_node *node, uint64_t size)
{
    const struct export_sink *sink = reader->sink;
    if (!reader->sink_has_failed)
        heed_sink(reader, sink->finish(sink->context, node, size));
}

/* `node` is NULL for a folder that is dropped. */
static void open_folder(struct reader *reader, struct tree_node *node)
{
    if (!node) {
        reader->dropped_depth++;
        return;
    }
    reader->folder = node;
    reader->depth++;
    reader->path_length += strlen(node->name) + 1;
}

/* The open folder is not the root. */
static void close_folder(struct reader *reader)
{
    if (reader->dropped_depth > 0) {
        reader->dropped_depth--;
        return;
    }
    struct tree_node *node = reader->folder;
    reader->folder = node->parent;
    reader->depth--;
    reader->path_length -= strlen(node->name) + 1;
    finish_node(reader, node, 0);
}

/* `node` is NULL for a file that is dropped. */
static void open_file(struct reader *reader, struct tree_node *node,
                      const struct export_record *record)
{
    buffer_append(&reader->files, &node, sizeof(struct tree_node *));
    reader->file = (struct open_file){
        .is_open = true, .is_kept = record->offset != 0, .node = node, .size = record->size};
}

static void close_any_file(struct reader *reader)
{
    if (reader->file.node)
        finish_node(reader, reader->file.node, reader->file.size);
    reader->file = (struct open_file){0};
}

static bool read_entry(struct reader *reader, const struct export_record *record)
{
    struct entry entry;
    entry.record = *record;
    if (!take_entry(reader, &entry))
        return false;

    struct tree_node *node = NULL;
    if (!is_dropped(reader, &entry)) {
        if (record->type == EXPORT_LINK)
            return add_hard_link(reader, &entry);
        node = add_node(reader, &entry);
        if (!node)
            return false;
    }

    if (record->type == EXPORT_FOLDER)
        open_folder(reader, node);
    if (record->type == EXPORT_FILE)
        open_file(reader, node, record);
    return true;
}

static bool read_data(struct reader *reader, const struct export_record *data)
{
    const struct export_sink *sink = reader->sink;
    struct open_file *file = &reader->file;
    if (!file->is_open || data->name_size != 0 || data->size == 0 || data->offset < file->filled ||
        data->offset > file->size || data->size > file->size - data->offset)
        return broken(reader, "data lies outside its file");
    file->filled = data->offset + data->size;

    for (uint64_t at = data->offset; at < file->filled;) {
        const char *piece = NULL;
        size_t size = file->filled - at;
        if (!file->is_kept && !take_piece(reader, size, &piece, &size))
            return false;
        if (file->node && !reader->sink_has_failed)
            heed_sink(reader, sink->write(sink->context, file->node, at, size, piece));
        reader->data_bytes += piece ? size : 0;
        at += size;
    }
    return true;
}

static bool read_record(struct reader *reader, const struct export_record *record)
{
    switch (record->type) {
    case EXPORT_DATA:
        return read_data(reader, record);
    case EXPORT_END:
        close_folder(reader);
        return true;
    case EXPORT_FOLDER:
    case EXPORT_FILE:
    case EXPORT_SYMLINK:
    case EXPORT_LINK:
        return read_entry(reader, record);
    default:
        return broken(reader, "a record of no known type");
    }
}

/* Reads from the tree's first record, which has been taken, to the root's EXPORT_END. */
static bool read_tree(struct reader *reader, struct export_record record)
{
    for (;;) {
        if (record.type != EXPORT_DATA)
            close_any_file(reader);
        if (record.type == EXPORT_END && reader->depth == 0 && reader->dropped_depth == 0)
            return true;

        if (!read_record(reader, &record))
            return false;
        if (!take(reader, &record, sizeof record))
            return false;
    }
}

/* Takes the record that follows in the place of this one. */
static bool read_base(struct reader *reader, struct export_record *record)
{
    if (record->size % EROFS_BLOCK_SIZE != 0 ||
        record->size > export_base_max(reader->source->quota))
        return broken(reader, "a field is out of range");

    reader->report->base_size = record->size;
    reader->sink->take_base(reader->sink->context, record->offset == EXPORT_PATCHES);
    return take(reader, record, sizeof *record);
}

static bool read_stream(struct reader *reader)
{
    struct export_header header;
    if (!take(reader, &header, sizeof header))
        return false;
    if (header.magic != EXPORT_MAGIC || header.version != EXPORT_VERSION)
        return broken(reader, "it is not of a version that this cordon reads");

    struct export_record first;
    if (!take(reader, &first, sizeof first))
        return false;
    bool is_unchanged = first.type == EXPORT_UNCHANGED;
    if (first.type == EXPORT_BASE && reader->sink->take_base && !read_base(reader, &first))
        return false;
    if (!is_unchanged && !read_tree(reader, first))
        return false;

    if (has_input(reader))
        return broken(reader, "bytes follow its end");
    reader->report->result = is_unchanged ? EXPORT_SAME : EXPORT_WHOLE;
    return true;
}

void export_read(const struct export_source *source, const struct export_sink *sink,
                 struct tree *tree, struct unpack_report *report)
{
    CLEANUP(free_text) char *input = xcalloc(1, INPUT_SIZE);
    tree_init(tree);
    struct reader reader = {source, sink, tree, report, .input = input, .folder = tree->root};

    /* This is the result if the tree refuses a name. */
    report->result = EXPORT_FAILED;
    read_stream(&reader);
    buffer_free(&reader.files);

    if (reader.sink_has_failed) {
        report->result = EXPORT_FAILED;
        report->error = reader.sinks_error;
    }
}

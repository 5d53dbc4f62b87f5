/*
 * The export stream, a record at a time, from any state of the reader. A record may hold anything.
 * The names themselves are image/tree.c's to check, which is not proved.
 *
 * Unwind: 3
 */
#include "tests/proofs/models/buffer.h"
#include "tests/proofs/models/error.h"

#include "launcher/files/export_reader.c"

#define NAME_LENGTH 4

static struct tree_node root = {.parent = &root}, folder, file, added;
static struct tree tree = {.root = &root};
static struct unpack_report report;
static struct export_source source;
static struct reader reader;
static uint64_t written_to, name_taken;

static bool add(void *context, const struct tree_node *node)
{
    CLAIM(!(node->mode & (S_ISUID | S_ISGID | S_ISVTX)), "no entry is setuid, setgid or sticky");
    CLAIM(reader.path_length <= EXPORT_PATH_MAX, "none lies below too long a path");
    if (node->first_block)
        CLAIM(node->first_block < report.base_size / EROFS_BLOCK_SIZE, "a kept one is in the base");
    return any_bool();
}

static bool link_to(void *context, const char *name, const struct tree_node *node)
{
    REQUIRE(node == &file);
    return any_bool();
}

static bool write_data(void *context, struct tree_node *node, uint64_t at, size_t size,
                       const void *bytes)
{
    CLAIM(at >= written_to && at + size <= reader.file.size, "data goes forwards, within its file");
    REQUIRE(node == &file && (!bytes || is_readable(bytes, size)));
    written_to = at + size;
    return any_bool();
}

static bool finish(void *context, struct tree_node *node, uint64_t size)
{
    REQUIRE(node == &file || node == &folder);
    return any_bool();
}

static void take_base(void *context, bool is_patched)
{
    CLAIM(report.base_size <= export_base_max(source.quota), "a base keeps to its limit");
}

static const struct export_sink sink = {
    .take_base = take_base, .add = add, .link = link_to, .write = write_data, .finish = finish};

struct tree_node *tree_add(struct tree *into, struct tree_node *directory, const char *name,
                           mode_t mode, const char *target, struct error *error)
{
    added = (struct tree_node){.mode = mode, .parent = directory, .name = "added"};
    return any_bool() ? &added : NULL;
}

bool tree_link(struct tree *into, struct tree_node *directory, const char *name,
               struct tree_node *node, struct error *error)
{
    REQUIRE(node == &file);
    return any_bool();
}

size_t strlen(const char *text)
{
    return text == added.name ? name_taken : NAME_LENGTH;
}

void *memcpy(void *to, const void *from, size_t size)
{
    REQUIRE(is_readable(from, size) && is_writable(to, size));
    return to;
}

ssize_t read(int fd, void *bytes, size_t size)
{
    static unsigned reads_left = 1;
    REQUIRE(is_writable(bytes, size));
    if (reads_left == 0)
        return 0;
    reads_left--;
    return any_bool() ? any_failure() : (ssize_t)any_up_to(size);
}

/* The open folder is the root, or some other one at any depth. */
static void make_any_reader(void)
{
    static struct tree_node *files[2];
    source.quota = any_up_to((1ULL << 50) - 1);
    report.entries = any_up_to(export_entries_allowed(source.quota));
    report.bytes = any_up_to(source.quota);
    report.base_size = any_up_to((1ULL << 51) - 1);
    report.lost = any_up_to(EXPORT_ENTRIES_MAX);
    folder = (struct tree_node){.parent = &root, .name = "name"};
    files[0] = &file;

    reader = (struct reader){&source, &sink, &tree, &report, .input = any_bytes(INPUT_SIZE)};
    reader.end = any_up_to(INPUT_SIZE);
    reader.start = any_up_to(reader.end);
    reader.depth = any_up_to(EXPORT_DEPTH_MAX);
    reader.folder = reader.depth ? &folder : &root;
    reader.path_length = reader.depth ? any_between(NAME_LENGTH + 1, EXPORT_PATH_MAX + 1) : 0;
    reader.dropped_depth = any_up_to(EXPORT_ENTRIES_MAX);
    reader.files = (struct buffer){(char *)files, any_up_to(2) * sizeof *files};
    reader.data_bytes = any_up_to(COUNT_MAX - 1);
    reader.target_bytes = any_up_to(COUNT_MAX - 1);
    reader.sink_has_failed = any_bool();

    reader.file.is_open = any_bool();
    reader.file.is_kept = any_bool();
    reader.file.node = reader.file.is_open && any_bool() ? &file : NULL;
    reader.file.size = any_up_to((1ULL << 50) - 1);
    reader.file.filled = written_to = any_up_to((1ULL << 50) - 1);
}

/*
 * Taking a name reads only what has come, and writes only its own room. It comes in two pieces.
 *
 * Mutant: `MIN(most, reader->end - reader->start)` -> `most`
 */
void prove_input(void)
{
    make_any_reader();
    size_t size = any_up_to(EXPORT_NAME_MAX);

    take_text(&reader, any_bytes(size + 1), size);

    CLAIM(reader.start <= reader.end && reader.end <= INPUT_SIZE, "the input is within its buffer");
}

/*
 * A piece of a file's data lies within the file, and after all earlier pieces.
 *
 * Mutant: `|| data->size > file->size - data->offset` -> ``
 * Mutant: `|| data->offset < file->filled` -> ``
 * Slow: it takes over two seconds
 */
void prove_data(void)
{
    make_any_reader();
    struct export_record record = ANY(struct export_record);

    read_data(&reader, &record);

    PROBE("it returns");
}

bool contract_read_data(struct reader *from, const struct export_record *data)
{
    return any_bool();
}

/* CBMC would hold these only to the whole of struct entry. */
bool contract_take_text(struct reader *from, char *out, size_t size)
{
    bool is_name = __CPROVER_POINTER_OFFSET(out) == offsetof(struct entry, name);
    CLAIM(size <= (is_name ? EXPORT_NAME_MAX : EXPORT_TARGET_MAX), "a text fits its array");
    if (is_name)
        name_taken = size;
    return any_bool();
}

/* Unless a proof sets this, the stream ends after the record in hand. */
static bool has_more;

/* Its callers' variables are not yet set, and so already hold anything. */
bool contract_take(struct reader *from, void *out, size_t size)
{
    REQUIRE(is_writable(out, size));
    return has_more && any_bool();
}

/*
 * No record passes the quota or the depth, closes the root, or links to a file that was not sent.
 *
 * Contract: take take_text read_data
 * Unwind: read_tree.0:1
 * Without: `if (record->size > quota - report->bytes)`
 * Without: `if (record->size > EXPORT_TARGET_MAX)`
 * Without: `if (number >= reader->files.size / sizeof(struct tree_node *))`
 * Mutant: `(record->mode & 0777U)` -> `record->mode`
 */
void prove_record(void)
{
    make_any_reader();

    read_tree(&reader, ANY(struct export_record));

    CLAIM(report.bytes <= source.quota, "the files keep to the quota");
    CLAIM(report.entries <= export_entries_allowed(source.quota), "so does their number");
    CLAIM(reader.depth <= EXPORT_DEPTH_MAX && reader.path_length <= EXPORT_PATH_MAX + 1,
          "the open folder keeps to the limits on depth and path");
}

bool contract_read_tree(struct reader *from, struct export_record record)
{
    return any_bool();
}

/*
 * The start of a stream, and the volume that it says it builds on.
 *
 * Contract: take read_tree
 * Mutant: `record->size > export_base_max(reader->source->quota)` -> `0`
 */
void prove_start(void)
{
    make_any_reader();
    has_more = true;

    if (read_stream(&reader))
        CLAIM(reader.start == reader.end, "no byte follows a stream that is accepted");
}

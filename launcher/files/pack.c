/*
 * One walk, in the order of paths, reads each file once. It follows no symbolic link, and opens
 * each name in the folder that listed it, so nothing outside the tree is read. Nothing is parsed.
 * The copy and the receipt's digests come from the same reading, so those are of the very bytes
 * that the task is given.
 *
 * The walk also takes a print of each entry. After a copy a second walk takes them again. If both
 * saw the same, the copy is the tree as it was between the two.
 *
 * A change nearly always shows in a file's ctime, which no program can set. It does not if it
 * falls in the same tick of the clock as the change before it, is part of one long write, or is
 * made through a mapping whose pages are dirty already. In each of those cases the ctime is
 * recent, so a recent file's print covers its data too. Prints guard against accidents only:
 * whoever can write an input chooses its content anyway.
 */
#include "launcher/files/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "guest/abi/erofs.h"
#include "guest/abi/export.h"
#include "image/erofs_writer.h"
#include "launcher/files/digests.h"
#include "launcher/files/folder.h"

#define CHUNK_SIZE (256 * KIB)

/* Linux writes a dirty page back within 35 s, and the next store to it moves the ctime again. */
#define RECENT_SECONDS 40

/* The pause before another copy doubles each time, so that a burst of changes can pass. */
#define COPIES_MAX     6
#define FIRST_PAUSE_NS (20 * NS_PER_MS)

/* A file that has been read. It is remembered if it has several names. */
struct known_file {
    dev_t device;
    ino_t inode;
    struct tree_node *node;
    struct digest digest;
};

struct walk {
    /* What it is for. */
    struct erofs_writer *writer; /* NULL if nothing is copied */
    const struct walk *earlier;  /* unless NULL, the walk whose prints this one must repeat */
    bool want_digests;
    time_t recent_since;
    struct error *error;

    struct buffer path; /* of the entry that is being read, starting with the root's */
    size_t root_length;
    char *chunk;
    void *known_files; /* for tsearch */
    uint64_t print;    /* of that entry, so far */

    /* What it has found. */
    struct tree tree;
    struct buffer prints;
    struct folder_digests folder_digests;
    struct digest lone_file_digest;
    uint64_t bytes;
    char *first_special; /* the path of a file that was left out, or NULL */
    bool met_a_change;   /* and failed for that reason */
};

static void walk_free(struct walk *walk)
{
    buffer_free(&walk->path);
    buffer_free(&walk->prints);
    tdestroy(walk->known_files, free);
    tree_free(&walk->tree);
    free(walk->chunk);
    free(walk->first_special);
}

static bool fail_for_change(struct walk *walk)
{
    walk->met_a_change = true;
    return fail(walk->error, "%.1500s changed while it was being read", walk->path.data);
}

static bool fail_to_read(struct walk *walk)
{
    /* Each of these says that the name has gone, has another type, or has fewer bytes. */
    static const int signs_of_change[] = {ENOENT, ENOTDIR, EISDIR, ELOOP, EINVAL, ESPIPE, ENODATA};
    for (size_t i = 0; i < ARRAY_COUNT(signs_of_change); i++)
        if (errno == signs_of_change[i])
            return fail_for_change(walk);

    return fail_errno(walk->error, "cannot read %.1500s", walk->path.data);
}

/* Prints. */

static void add_to_print(struct walk *walk, const void *bytes, size_t size)
{
    walk->print = XXH3_64bits_withSeed(bytes, size, walk->print);
}

/* A folder's times show an entry that came and went, as a file on the move may in both walks. */
static bool finish_print(struct walk *walk, const struct stat *status)
{
    add_to_print(walk, walk->path.data, walk->path.size);
    add_to_print(walk, &status->st_size, sizeof status->st_size);
    add_to_print(walk, &status->st_mtim, sizeof status->st_mtim);
    add_to_print(walk, &status->st_ctim, sizeof status->st_ctim);
    buffer_append(&walk->prints, &walk->print, sizeof walk->print);
    walk->print = 0;
    if (!walk->earlier)
        return true;

    const struct buffer *now = &walk->prints, *before = &walk->earlier->prints;
    size_t last = now->size - sizeof walk->print;
    if (now->size > before->size ||
        memcmp(now->data + last, before->data + last, sizeof walk->print) != 0)
        return fail_for_change(walk);
    return true;
}

/* A file's data. */

static bool is_sparse(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_blocks < status->st_size / S_BLKSIZE;
}

/* How many bytes from `offset`, the start of a chunk, lie in chunks that are wholly holes. */
static uint64_t hole_size(int fd, uint64_t offset, uint64_t file_size)
{
    /* ENXIO says that no data follows. After any other failure the file is simply read. */
    off_t data = lseek(fd, (off_t)offset, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? file_size - offset : 0;

    uint64_t hole = MIN((uint64_t)data, file_size) - offset;
    return hole - hole % CHUNK_SIZE;
}

/* `bytes` is NULL for a hole. */
static bool copy_bytes(struct walk *walk, struct tree_node *node, const char *bytes, size_t size)
{
    if (walk->writer && !erofs_append(walk->writer, node, bytes, size, walk->error))
        return fail(walk->error, "%s. Inputs are copied to TMPDIR, or else /var/tmp",
                    walk->error->text);
    return true;
}

/* In a sparse file every block of zeros is taken for a hole. */
static bool copy_sparse_chunk(struct walk *walk, struct tree_node *node, size_t size)
{
    for (size_t at = 0; at < size;) {
        /* A run of blocks that are all holes, or all data. */
        bool is_hole = bytes_are_zeros(walk->chunk + at, MIN(size - at, EROFS_BLOCK_SIZE));
        size_t end = MIN(at + EROFS_BLOCK_SIZE, size);
        while (end < size &&
               bytes_are_zeros(walk->chunk + end, MIN(size - end, EROFS_BLOCK_SIZE)) == is_hole)
            end = MIN(end + EROFS_BLOCK_SIZE, size);

        if (!copy_bytes(walk, node, is_hole ? NULL : walk->chunk + at, end - at))
            return false;
        at = end;
    }
    return true;
}

static void hash_zeros(struct walk *walk, struct sha256 *hash, uint64_t size)
{
    memset(walk->chunk, 0, CHUNK_SIZE);
    for (uint64_t done = 0; done < size; done += CHUNK_SIZE)
        sha256_add(hash, walk->chunk, MIN(size - done, CHUNK_SIZE));
}

/* Takes as many bytes as the file had when it was listed, so a growing file has an end. */
static bool read_data(struct walk *walk, int fd, const struct stat *status, struct tree_node *node,
                      struct digest *digest)
{
    struct sha256 hash = sha256_begin();
    uint64_t end = (uint64_t)status->st_size;
    for (uint64_t offset = 0, size; offset < end; offset += size) {
        size = is_sparse(status) ? hole_size(fd, offset, end) : 0;
        if (size > 0) {
            if (walk->want_digests)
                hash_zeros(walk, &hash, size);
            if (!copy_bytes(walk, node, NULL, size))
                return false;
            continue;
        }

        size = MIN(end - offset, CHUNK_SIZE);
        if (!pread_exactly(fd, walk->chunk, size, offset))
            return fail_to_read(walk);
        if (walk->want_digests)
            sha256_add(&hash, walk->chunk, size);

        /* A file system may call the same zeros a hole in one walk, and data in the next. */
        if (status->st_ctime >= walk->recent_since && !bytes_are_zeros(walk->chunk, size)) {
            add_to_print(walk, &offset, sizeof offset);
            add_to_print(walk, walk->chunk, size);
        }

        bool is_copied = is_sparse(status) ? copy_sparse_chunk(walk, node, size)
                                           : copy_bytes(walk, node, walk->chunk, size);
        if (!is_copied)
            return false;
    }

    walk->bytes += end;
    *digest = sha256_end(&hash);
    return true;
}

/* A second walk needs only what a print covers. */
static bool needs_data(const struct walk *walk, const struct stat *status)
{
    return !walk->earlier || status->st_ctime >= walk->recent_since;
}

/* Entries. */

static const char *path_from_root(const struct walk *walk)
{
    return walk->path.data + walk->root_length + 1;
}

/* A symbolic link's target is in the chunk. The setuid, setgid and sticky bits are dropped. */
static struct tree_node *add_node(struct walk *walk, struct tree_node *parent,
                                  const struct folder_entry *entry)
{
    mode_t mode = entry->status.st_mode & (S_IFMT | 0777);
    struct tree_node *node =
        tree_add(&walk->tree, parent, entry->name, mode, walk->chunk, walk->error);
    if (node)
        node->mtime = entry->status.st_mtim;
    return node;
}

static int compare_known_files(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct known_file, node));
}

/* Reads a file under its first name, and fills in the rest of `file`. */
static bool read_new_file(struct walk *walk, int folder, struct tree_node *parent,
                          const struct folder_entry *entry, struct known_file *file)
{
    file->node = add_node(walk, parent, entry);
    if (!file->node)
        return false;
    if (!needs_data(walk, &entry->status))
        return true;

    /* These flags hold if the name has become a link or a FIFO since it was listed. */
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    CLEANUP(close_fd) int fd = openat(folder, entry->name, flags);
    if (fd < 0)
        return fail_to_read(walk);
    if (!read_data(walk, fd, &entry->status, file->node, &file->digest))
        return false;
    if (entry->status.st_nlink < 2)
        return true;

    struct known_file *kept = xcalloc(1, sizeof *kept);
    *kept = *file;
    if (!tsearch(kept, &walk->known_files, compare_known_files))
        abort(); /* out of memory */
    return true;
}

static bool visit_file(struct walk *walk, int folder, struct tree_node *parent,
                       const struct folder_entry *entry)
{
    struct known_file file = {.device = entry->status.st_dev, .inode = entry->status.st_ino};
    struct known_file **known = tfind(&file, &walk->known_files, compare_known_files);
    if (known) {
        file = **known;
        if (!tree_link(&walk->tree, parent, entry->name, file.node, walk->error))
            return false;
    } else if (!read_new_file(walk, folder, parent, entry, &file)) {
        return false;
    }

    if (walk->want_digests)
        folder_digests_add_file(&walk->folder_digests, path_from_root(walk), &file.digest);
    return finish_print(walk, &entry->status);
}

static bool visit_link(struct walk *walk, int folder, struct tree_node *parent,
                       const struct folder_entry *entry)
{
    ssize_t length = readlinkat(folder, entry->name, walk->chunk, CHUNK_SIZE - 1);
    if (length < 0)
        return fail_to_read(walk);
    walk->chunk[length] = '\0';

    if (walk->want_digests)
        folder_digests_add_link(&walk->folder_digests, path_from_root(walk), walk->chunk);
    if (!add_node(walk, parent, entry))
        return false;
    return finish_print(walk, &entry->status);
}

/* `self` is the folder's entry in `outer`. `node` is NULL if it could not be added to the tree. */
static bool visit_folder(struct walk *walk, int outer, const struct folder_entry *self,
                         struct tree_node *node, size_t depth)
{
    if (!node || !finish_print(walk, &self->status))
        return false;
    if (depth > EXPORT_DEPTH_MAX)
        return fail(walk->error, "%.*s is more than %d folders deep", (int)walk->root_length,
                    walk->path.data, EXPORT_DEPTH_MAX);

    CLEANUP(close_fd) int folder = folder_open(outer, self->name);
    if (folder < 0)
        return fail_to_read(walk);
    CLEANUP(listing_free) struct listing listing;
    if (!folder_list(folder, &listing))
        return fail_to_read(walk);

    size_t own_length = walk->path.size;
    bool is_well = true;
    for (size_t i = 0; is_well && i < listing.count; i++) {
        const struct folder_entry *entry = &listing.entries[i];
        walk->path.size = own_length;
        buffer_printf(&walk->path, "/%s", entry->name);

        if (S_ISREG(entry->status.st_mode))
            is_well = visit_file(walk, folder, node, entry);
        else if (S_ISLNK(entry->status.st_mode))
            is_well = visit_link(walk, folder, node, entry);
        else if (S_ISDIR(entry->status.st_mode))
            is_well = visit_folder(walk, folder, entry, add_node(walk, node, entry), depth + 1);
        else if (!walk->first_special)
            walk->first_special = xstrdup(walk->path.data);
    }
    return is_well;
}

/* `root` is open on what `path` names. A lone file, or a disk, is stored as the tree's root. */
static bool walk_run(struct walk *walk, int root, const char *path)
{
    tree_init(&walk->tree);
    walk->folder_digests = folder_digests_begin();
    walk->chunk = xcalloc(1, CHUNK_SIZE);
    walk->root_length = strlen(path);
    buffer_append_text(&walk->path, path);

    struct folder_entry self = {.name = "."};
    struct stat *status = &self.status;
    if (fstat(root, status) != 0)
        return fail_to_read(walk);
    if (S_ISBLK(status->st_mode))
        status->st_size = lseek(root, 0, SEEK_END);
    if (status->st_size < 0)
        return fail_to_read(walk);

    struct tree_node *node = walk->tree.root;
    node->mtime = status->st_mtim;
    node->mode = (S_ISDIR(status->st_mode) ? S_IFDIR : S_IFREG) | (status->st_mode & 0777);
    if (S_ISDIR(status->st_mode))
        return visit_folder(walk, root, &self, node, 0);

    if (needs_data(walk, status) && !read_data(walk, root, status, node, &walk->lone_file_digest))
        return false;
    return finish_print(walk, status);
}

static void note_digests(struct walk *walk, json_t *facts, const char *when)
{
    if (S_ISDIR(walk->tree.root->mode))
        json_object_set_new(facts, when, folder_digests_end(&walk->folder_digests));
    else
        json_object_set_new(facts, when, lone_file_digests(&walk->lone_file_digest));
}

bool pack_digests(int fd, const char *path, json_t *facts, const char *when, struct error *error)
{
    CLEANUP(walk_free)
    struct walk walk = {.want_digests = true, .recent_since = INT64_MAX, .error = error};
    if (!walk_run(&walk, fd, path))
        return false;

    note_digests(&walk, facts, when);
    return true;
}

/* Inputs. */

static bool copy_and_check(struct walk *copy, const char *path)
{
    CLEANUP(close_fd) int root = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (root < 0)
        return fail_errno(copy->error, "cannot read %.1500s", path);
    if (!walk_run(copy, root, path))
        return false;

    CLEANUP(walk_free)
    struct walk check = {.earlier = copy, .recent_since = copy->recent_since, .error = copy->error};
    bool is_same = walk_run(&check, root, path);
    if (is_same && check.prints.size < copy->prints.size)
        return fail_for_change(copy);

    copy->met_a_change = check.met_a_change;
    return is_same;
}

static bool finish_copy(struct walk *copy, json_t *facts)
{
    if (copy->first_special)
        say("sockets, FIFOs and devices are left out of an input, such as %s", copy->first_special);

    if (copy->want_digests)
        note_digests(copy, facts, "before");
    json_set_integer(facts, "entries", copy->tree.entry_count);
    json_set_integer(facts, "bytes", copy->bytes);
    return erofs_finish(copy->writer, &copy->tree, copy->error);
}

bool pack_input(const char *path, int out, bool want_digests, json_t *facts, struct error *error)
{
    for (int copies = 1;; copies++) {
        struct erofs_writer writer = {.fd = out, .lists_holes = true};
        CLEANUP(walk_free)
        struct walk copy = {.writer = &writer,
                            .want_digests = want_digests,
                            .recent_since = time(NULL) - RECENT_SECONDS,
                            .error = error};
        if (copy_and_check(&copy, path))
            return finish_copy(&copy, facts);
        if (!copy.met_a_change)
            return false;
        if (copies == COPIES_MAX)
            return fail(error, "%s, %d times over: stop what is writing there, or bind a copy",
                        error->text, COPIES_MAX);

        if (ftruncate(out, 0) != 0)
            return fail_errno(error, "cannot empty its copy");
        struct timespec pause = timespec_from_ns(FIRST_PAUSE_NS << (copies - 1));
        nanosleep(&pause, NULL);
    }
}

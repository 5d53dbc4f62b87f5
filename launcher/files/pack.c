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
    time_t recent_since;
    struct error *error;

    struct buffer path; /* of the entry that is being read, starting with the root's */
    size_t root_length;
    char *chunk;
    void *known_files; /* for tsearch */
    uint64_t print;    /* of that entry's data */

    /* What it has found. */
    struct tree tree;
    struct buffer prints;
    json_t *digests;            /* a DigestSet, which only the caller that wants one provides */
    struct sha256 files, links; /* of a folder, so far */
    bool has_links;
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
    json_decref(walk->digests);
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

/*
 * A folder's print follows those of its entries, so the root's is the last, and two walks differ
 * before either runs out. A folder's times show an entry that came and went, as a file on the move
 * may in both walks.
 */
static bool take_print(struct walk *walk, const struct stat *status)
{
    const int64_t facts[] = {status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                             status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    uint64_t print = XXH3_64bits_withSeed(facts, sizeof facts, walk->print);
    print = XXH3_64bits_withSeed(walk->path.data, walk->path.size, print);
    walk->print = 0;

    size_t at = walk->prints.size;
    buffer_append(&walk->prints, &print, sizeof print);
    if (walk->earlier && (at == walk->earlier->prints.size ||
                          memcmp(&print, walk->earlier->prints.data + at, sizeof print) != 0))
        return fail_for_change(walk);
    return true;
}

/* A file's data. */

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

/* How many of the bytes lie in blocks that are all zeros, or all not, as the first block is. */
static size_t run_size(const char *bytes, size_t size)
{
    bool is_zeros = bytes_are_zeros(bytes, MIN(size, EROFS_BLOCK_SIZE));
    size_t end = EROFS_BLOCK_SIZE;
    while (end < size &&
           bytes_are_zeros(bytes + end, MIN(size - end, EROFS_BLOCK_SIZE)) == is_zeros)
        end += EROFS_BLOCK_SIZE;
    return MIN(end, size);
}

/* The chunk holds `size` bytes, or else they are all zeros. In a sparse file zeros are a hole. */
static bool take_data(struct walk *walk, struct tree_node *node, struct sha256 *hash, uint64_t size,
                      bool is_sparse)
{
    for (uint64_t done = 0; walk->digests && done < size; done += CHUNK_SIZE)
        sha256_add(hash, walk->chunk, MIN(size - done, CHUNK_SIZE));

    for (uint64_t at = 0, run; walk->writer && at < size; at += run) {
        const char *bytes = walk->chunk + at;
        run = is_sparse && size <= CHUNK_SIZE ? run_size(bytes, size - at) : size;
        if (is_sparse && bytes_are_zeros(bytes, MIN(run, EROFS_BLOCK_SIZE)))
            bytes = NULL;
        if (!erofs_append(walk->writer, node, bytes, run, walk->error))
            return fail(walk->error, "%s. Inputs are copied to TMPDIR, or else /var/tmp",
                        walk->error->text);
    }
    return true;
}

/* Takes as many bytes as the file had when it was listed, so a growing file has an end. */
static bool read_data(struct walk *walk, int fd, const struct stat *status, struct known_file *file)
{
    bool is_sparse = S_ISREG(status->st_mode) && status->st_blocks < status->st_size / S_BLKSIZE;
    struct sha256 hash = sha256_begin();
    uint64_t end = (uint64_t)status->st_size;

    for (uint64_t offset = 0, size; offset < end; offset += size) {
        uint64_t hole = is_sparse ? hole_size(fd, offset, end) : 0;
        size = hole ?: MIN(end - offset, CHUNK_SIZE);
        if (hole > 0)
            memset(walk->chunk, 0, CHUNK_SIZE);
        else if (!pread_exactly(fd, walk->chunk, size, offset))
            return fail_to_read(walk);

        /* A file system may call the same zeros a hole in one walk, and data in the next. */
        if (!hole && status->st_ctime >= walk->recent_since && !bytes_are_zeros(walk->chunk, size))
            walk->print = XXH3_64bits_withSeed(walk->chunk, size, walk->print + offset);
        if (!take_data(walk, file->node, &hash, size, is_sparse))
            return false;
    }

    walk->bytes += end;
    file->digest = sha256_end(&hash);
    return true;
}

/* Entries. Each is in the folder `outer`, but for the root, which has no name and is `outer`. */

static const char *path_from_root(const struct walk *walk)
{
    return walk->path.data + walk->root_length + 1;
}

static int compare_known_files(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct known_file, node));
}

static void add_file_digest(struct walk *walk, const struct known_file *file)
{
    if (walk->digests && file->node == walk->tree.root)
        digests_set(walk->digests, "sha256", file->digest);
    else if (walk->digests)
        digests_add_line(&walk->files, path_from_root(walk), file->digest);
}

/* Reads a file under its first name. A second walk needs only the data that a print covers. */
static bool visit_file(struct walk *walk, int outer, const struct folder_entry *entry,
                       struct tree_node *node)
{
    if (walk->earlier && entry->status.st_ctime < walk->recent_since)
        return true;

    /* These flags hold if the name has become a link or a FIFO since it was listed. */
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    CLEANUP(close_fd) int fd = *entry->name ? openat(outer, entry->name, flags) : dup(outer);
    if (fd < 0)
        return fail_to_read(walk);

    struct known_file file = {entry->status.st_dev, entry->status.st_ino, .node = node};
    if (!read_data(walk, fd, &entry->status, &file))
        return false;
    add_file_digest(walk, &file);
    if (entry->status.st_nlink < 2)
        return true;

    struct known_file *kept = xcalloc(1, sizeof *kept);
    *kept = file;
    if (!tsearch(kept, &walk->known_files, compare_known_files))
        abort(); /* out of memory */
    return true;
}

static bool visit_node(struct walk *walk, int outer, const struct folder_entry *entry,
                       struct tree_node *node, size_t depth);

static bool visit_entry(struct walk *walk, int outer, const struct folder_entry *entry,
                        struct tree_node *parent, size_t depth)
{
    struct known_file file = {.device = entry->status.st_dev, .inode = entry->status.st_ino};
    struct known_file **known = tfind(&file, &walk->known_files, compare_known_files);
    if (known) {
        add_file_digest(walk, *known);
        return tree_link(&walk->tree, parent, entry->name, (*known)->node, walk->error);
    }

    mode_t type = entry->status.st_mode & S_IFMT;
    if (type == S_IFLNK) {
        ssize_t length = readlinkat(outer, entry->name, walk->chunk, CHUNK_SIZE - 1);
        if (length < 0)
            return fail_to_read(walk);
        walk->chunk[length] = '\0';
        walk->has_links = true;
        if (walk->digests)
            digests_add_line(&walk->links, path_from_root(walk),
                             sha256_of(walk->chunk, (size_t)length));
    }

    struct tree_node *node =
        tree_add(&walk->tree, parent, entry->name, type, walk->chunk, walk->error);
    return node && visit_node(walk, outer, entry, node, depth);
}

static bool visit_folder(struct walk *walk, int outer, const char *name, struct tree_node *node,
                         size_t depth)
{
    if (depth > EXPORT_DEPTH_MAX)
        return fail(walk->error, "%.*s is more than %d folders deep", (int)walk->root_length,
                    walk->path.data, EXPORT_DEPTH_MAX);

    CLEANUP(close_fd) int folder = folder_open(outer, *name ? name : ".");
    CLEANUP(listing_free) struct listing listing = {0};
    if (folder < 0 || !folder_list(folder, &listing))
        return fail_to_read(walk);

    size_t own_length = walk->path.size;
    for (size_t i = 0; i < listing.count; i++) {
        const struct folder_entry *entry = &listing.entries[i];
        buffer_append_text(&walk->path, "/");
        buffer_append_text(&walk->path, entry->name);

        mode_t mode = entry->status.st_mode;
        if (!S_ISREG(mode) && !S_ISLNK(mode) && !S_ISDIR(mode))
            walk->first_special = walk->first_special ?: xstrdup(walk->path.data);
        else if (!visit_entry(walk, folder, entry, node, depth + 1) ||
                 !take_print(walk, &entry->status))
            return false;

        walk->path.size = own_length;
        walk->path.data[own_length] = '\0';
    }
    return true;
}

/* The node has its type. The setuid, setgid and sticky bits are dropped. */
static bool visit_node(struct walk *walk, int outer, const struct folder_entry *entry,
                       struct tree_node *node, size_t depth)
{
    node->mode |= entry->status.st_mode & 0777;
    node->mtime = entry->status.st_mtim;

    if (S_ISDIR(node->mode))
        return visit_folder(walk, outer, entry->name, node, depth);
    return S_ISLNK(node->mode) || visit_file(walk, outer, entry, node);
}

/* `root` is open on what `path` names. A lone file, or a disk, is stored as the tree's root. */
static bool walk_run(struct walk *walk, int root, const char *path)
{
    tree_init(&walk->tree);
    walk->files = walk->links = sha256_begin();
    walk->chunk = xcalloc(1, CHUNK_SIZE);
    walk->root_length = strlen(path);
    buffer_append_text(&walk->path, path);

    struct folder_entry self = {"", file_status(root)};
    if (S_ISBLK(self.status.st_mode))
        self.status.st_size = lseek(root, 0, SEEK_END);
    if (self.status.st_mode == 0 || self.status.st_size < 0)
        return fail_to_read(walk);

    walk->tree.root->mode = S_ISDIR(self.status.st_mode) ? S_IFDIR : S_IFREG;
    if (!visit_node(walk, root, &self, walk->tree.root, 0))
        return false;

    if (walk->digests && S_ISDIR(self.status.st_mode))
        digests_set(walk->digests, "dirHash1", sha256_end(&walk->files));
    if (walk->digests && walk->has_links)
        digests_set(walk->digests, "cordonLinkHash1", sha256_end(&walk->links));
    return take_print(walk, &self.status);
}

bool pack_digests(int fd, const char *path, json_t *facts, const char *when, struct error *error)
{
    CLEANUP(walk_free)
    struct walk walk = {.digests = json_object(), .recent_since = INT64_MAX, .error = error};
    if (!walk_run(&walk, fd, path))
        return false;

    json_object_set(facts, when, walk.digests);
    return true;
}

/* Inputs. */

static bool copy_and_check(struct walk *copy, const char *path, json_t *facts)
{
    CLEANUP(close_fd) int root = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (root < 0)
        return fail_errno(copy->error, "cannot read %.1500s", path);
    if (!walk_run(copy, root, path))
        return false;

    CLEANUP(walk_free)
    struct walk check = {.earlier = copy, .recent_since = copy->recent_since, .error = copy->error};
    if (!walk_run(&check, root, path)) {
        copy->met_a_change = check.met_a_change;
        return false;
    }

    if (copy->first_special)
        say("sockets, FIFOs and devices are left out of an input, such as %s", copy->first_special);
    if (copy->digests)
        json_object_set(facts, "before", copy->digests);
    json_set_integer(facts, "entries", copy->tree.entry_count);
    json_set_integer(facts, "bytes", copy->bytes);
    return erofs_finish(copy->writer, &copy->tree, copy->error);
}

bool pack_input(const char *path, int out, bool want_digests, json_t *facts, struct error *error)
{
    for (int copies = 1;; copies++) {
        struct erofs_writer writer = {.fd = out};
        CLEANUP(walk_free)
        struct walk copy = {.writer = &writer,
                            .digests = want_digests ? json_object() : NULL,
                            .recent_since = time(NULL) - RECENT_SECONDS,
                            .error = error};
        if (copy_and_check(&copy, path, facts))
            return true;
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

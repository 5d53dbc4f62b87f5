/*
 * One walk reads each file once, and gives its data to whichever of these the job has: the EROFS
 * writer, the survey that notices changes, and the receipt's hash. So a receipt's digests are
 * those of the very bytes that the task was given.
 *
 * The tree is the operator's, or an output that the helper has made. Nothing in it is parsed.
 */
#include "launcher/files/pack.h"

#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "guest/abi/erofs.h"
#include "image/erofs_writer.h"
#include "launcher/files/digests.h"
#include "launcher/files/survey.h"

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

struct packer {
    struct tree tree;
    void *known_files; /* for tsearch */
    uint64_t bytes;
    char *first_special; /* the path of a file that was left out, or NULL */

    /* Both are NULL if nothing is copied. */
    struct erofs_writer *writer;
    struct survey *survey;

    bool want_digests;
    struct folder_digests folder_digests;
    struct digest lone_file_digest;
};

static void packer_init(struct packer *packer, bool want_digests)
{
    *packer = (struct packer){.want_digests = want_digests};
    packer->folder_digests = folder_digests_begin();
    tree_init(&packer->tree);
}

static void packer_free(struct packer *packer)
{
    tdestroy(packer->known_files, free);
    tree_free(&packer->tree);
    free(packer->first_special);
}

static json_t *packer_digests(struct packer *packer)
{
    if (S_ISDIR(packer->tree.root->mode))
        return folder_digests_end(&packer->folder_digests);
    return lone_file_digests(&packer->lone_file_digest);
}

/* `bytes` is NULL for a hole. */
static bool copy_bytes(struct walk *walk, struct tree_node *node, const char *bytes, size_t size)
{
    struct packer *packer = walk->context;
    if (!erofs_append(packer->writer, node, bytes, size, walk->error))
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

/* Each of these two takes the next part of a file, and adds it to the copy and to the hash. */

static bool take_hole(struct walk *walk, struct tree_node *node, uint64_t size, struct sha256 *hash)
{
    struct packer *packer = walk->context;
    if (packer->want_digests) {
        memset(walk->chunk, 0, WALK_CHUNK_SIZE);
        for (uint64_t done = 0; done < size; done += WALK_CHUNK_SIZE)
            sha256_add(hash, walk->chunk, MIN(size - done, WALK_CHUNK_SIZE));
    }

    if (!packer->writer)
        return true;
    return copy_bytes(walk, node, NULL, size);
}

static bool take_chunk(struct walk *walk, const struct walk_entry *entry, struct tree_node *node,
                       size_t size, struct sha256 *hash)
{
    struct packer *packer = walk->context;
    if (packer->want_digests)
        sha256_add(hash, walk->chunk, size);
    if (!packer->writer)
        return true;

    survey_add_chunk(packer->survey, node->size, walk->chunk, size);
    if (walk_is_sparse(entry))
        return copy_sparse_chunk(walk, node, size);
    return copy_bytes(walk, node, walk->chunk, size);
}

/* Takes as many bytes as the file had when it was listed, so a growing file has an end. */
static bool read_data(struct walk *walk, const struct walk_entry *entry, struct tree_node *node,
                      struct digest *digest)
{
    struct packer *packer = walk->context;
    CLEANUP(close_fd) int fd = walk_open(walk, entry);
    if (fd < 0)
        return false;

    struct sha256 hash = sha256_begin();
    uint64_t end = (uint64_t)entry->status.st_size;
    for (uint64_t offset = 0; offset < end;) {
        uint64_t hole = walk_hole_size(entry, fd, offset);
        if (hole > 0) {
            if (!take_hole(walk, node, hole, &hash))
                return false;
            offset += hole;
            continue;
        }

        size_t size = walk_read(walk, entry, fd, offset);
        if (size == 0)
            return false;
        if (!take_chunk(walk, entry, node, size, &hash))
            return false;
        offset += size;
    }

    packer->bytes += end;
    *digest = sha256_end(&hash);
    return true;
}

/* `target` is a symbolic link's. The setuid, setgid and sticky bits are dropped. */
static struct tree_node *add_node(struct walk *walk, const struct walk_entry *entry,
                                  const char *target)
{
    struct packer *packer = walk->context;
    mode_t mode = entry->status.st_mode & (S_IFMT | 0777);
    struct tree_node *node =
        tree_add(&packer->tree, entry->parent, entry->name, mode, target, walk->error);
    if (node)
        node->mtime = entry->status.st_mtim;
    return node;
}

static int compare_known_files(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct known_file, node));
}

/* Adds a file under its first name, and fills in the rest of `file`. */
static bool pack_new_file(struct walk *walk, const struct walk_entry *entry,
                          struct known_file *file)
{
    struct packer *packer = walk->context;
    file->node = add_node(walk, entry, NULL);
    if (!file->node)
        return false;
    if (!read_data(walk, entry, file->node, &file->digest))
        return false;
    if (entry->status.st_nlink < 2)
        return true;

    struct known_file *kept = xcalloc(1, sizeof *kept);
    *kept = *file;
    if (!tsearch(kept, &packer->known_files, compare_known_files))
        abort(); /* out of memory */
    return true;
}

static bool pack_file(struct walk *walk, const struct walk_entry *entry)
{
    struct packer *packer = walk->context;
    struct known_file file = {.device = entry->status.st_dev, .inode = entry->status.st_ino};
    struct known_file **earlier = tfind(&file, &packer->known_files, compare_known_files);
    if (earlier) {
        file = **earlier;
        if (!tree_link(&packer->tree, entry->parent, entry->name, file.node, walk->error))
            return false;
    } else if (!pack_new_file(walk, entry, &file)) {
        return false;
    }

    if (packer->want_digests)
        folder_digests_add_file(&packer->folder_digests, walk_relative_path(walk), &file.digest);
    return true;
}

static bool pack_link(struct walk *walk, const struct walk_entry *entry)
{
    struct packer *packer = walk->context;
    if (!walk_read_link(walk, entry))
        return false;

    if (packer->want_digests)
        folder_digests_add_link(&packer->folder_digests, walk_relative_path(walk), walk->chunk);
    return add_node(walk, entry, walk->chunk) != NULL;
}

/* A lone file, or a disk, is stored as the root itself. */
static bool pack_root(struct walk *walk, struct walk_entry *entry)
{
    struct packer *packer = walk->context;
    struct tree_node *root = packer->tree.root;
    mode_t permissions = entry->status.st_mode & 0777;
    root->mtime = entry->status.st_mtim;

    if (S_ISDIR(entry->status.st_mode)) {
        root->mode = S_IFDIR | permissions;
        entry->data = root;
        return true;
    }
    root->mode = S_IFREG | permissions;
    return read_data(walk, entry, root, &packer->lone_file_digest);
}

static bool pack_entry(struct walk *walk, struct walk_entry *entry)
{
    struct packer *packer = walk->context;
    if (!entry->name)
        return pack_root(walk, entry);

    switch (entry->status.st_mode & S_IFMT) {
    case S_IFREG:
        return pack_file(walk, entry);
    case S_IFLNK:
        return pack_link(walk, entry);
    case S_IFDIR:
        entry->data = add_node(walk, entry, NULL);
        return entry->data != NULL;
    default:
        if (!packer->first_special)
            packer->first_special = xstrdup(walk->path.data);
        return true;
    }
}

static bool pack_and_survey_entry(struct walk *walk, struct walk_entry *entry)
{
    struct packer *packer = walk->context;
    survey_start_entry(packer->survey, entry);
    if (!pack_entry(walk, entry))
        return false;
    survey_end_entry(packer->survey);
    return true;
}

/* One try. Only a copy with the verdict SURVEY_SAME is finished, and described in `packed`. */
static enum survey_verdict copy_once(const char *path, int out, bool want_digests,
                                     struct packed *packed, struct error *error)
{
    CLEANUP(close_fd) int root = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (root < 0) {
        error_set(error, true, "cannot read %.1500s", path);
        return SURVEY_FAILED;
    }

    struct erofs_writer writer = {.fd = out, .lists_holes = true};
    CLEANUP(survey_free) struct survey survey;
    CLEANUP(packer_free) struct packer packer;
    survey_begin(&survey);
    packer_init(&packer, want_digests);
    packer.writer = &writer;
    packer.survey = &survey;

    struct walk walk = {pack_and_survey_entry, &packer, .error = error};
    if (!walk_run(&walk, root, path))
        return walk.met_a_change ? SURVEY_CHANGED : SURVEY_FAILED;

    enum survey_verdict verdict = survey_check(&survey, root, path, error);
    if (verdict != SURVEY_SAME)
        return verdict;

    if (!erofs_finish(&writer, &packer.tree, error))
        return SURVEY_FAILED;
    if (packer.first_special)
        say("sockets, FIFOs and devices are left out of an input, such as %s",
            packer.first_special);

    *packed = (struct packed){writer.size, packer.tree.entry_count, packer.bytes, NULL};
    if (want_digests)
        packed->digests = packer_digests(&packer);
    return SURVEY_SAME;
}

bool pack_input(const char *path, int out, bool want_digests, struct packed *packed,
                struct error *error)
{
    uint64_t pause_ns = FIRST_PAUSE_NS;
    for (int copies = 1;; copies++) {
        enum survey_verdict verdict = copy_once(path, out, want_digests, packed, error);
        if (verdict != SURVEY_CHANGED)
            return verdict == SURVEY_SAME;
        if (copies == COPIES_MAX)
            return fail(error, "%s, %d times over: stop what is writing there, or bind a copy",
                        error->text, COPIES_MAX);

        if (ftruncate(out, 0) != 0)
            return fail_errno(error, "cannot empty its copy");
        struct timespec pause = timespec_from_ns(pause_ns);
        nanosleep(&pause, NULL);
        pause_ns *= 2;
    }
}

json_t *pack_digests(int fd, const char *path, struct error *error)
{
    CLEANUP(packer_free) struct packer packer;
    packer_init(&packer, true);

    struct walk walk = {pack_entry, &packer, .error = error};
    if (!walk_run(&walk, fd, path))
        return NULL;
    return packer_digests(&packer);
}

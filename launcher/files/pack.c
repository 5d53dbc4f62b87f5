/* Reads a host folder or file: into EROFS for an input, and into digests for a receipt. */
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/sha256.h"
#include "guest/abi/export.h"
#include "image/erofs_writer.h"
#include "launcher/files/folder.h"
#include "launcher/files/kinds.h"

#define CHUNK_SIZE (256 * KIB)

/* A file that has several names. */
struct shared_file {
    dev_t device;
    ino_t inode;
    struct tree_node *node;
    struct digest digest;
};

struct packer {
    const char *root_path;
    json_t *digests; /* or NULL, if none are wanted */
    struct error *error;
    struct erofs_writer writer; /* its descriptor is -1 if nothing is copied */
    struct tree tree;
    struct buffer path; /* of the entry in hand, starting with root_path */
    void *shared_files;
    struct sha256 files, links; /* of a line for each */
    size_t byte_count, link_count, special_count;
    char *chunk;
};

static bool fail_to_read(struct packer *packer)
{
    return fail_errno(packer->error, "cannot read %.1500s", packer->path.data);
}

static void set_digest(struct packer *packer, const char *name, struct digest digest)
{
    if (packer->digests)
        json_set_text(packer->digests, name, digest_format(&digest).text + strlen("sha256:"));
}

/* Adds the line that sha256sum prints for the entry in hand. */
static void hash_line(struct packer *packer, struct sha256 *hash, struct digest digest)
{
    const char *path = packer->path.data + strlen(packer->root_path) + 1;
    if (!packer->digests)
        return;
    sha256_add(hash, "\\", strpbrk(path, "\\\n\r") ? 1 : 0);
    sha256_add(hash, digest_format(&digest).text + strlen("sha256:"), 2 * sizeof digest);
    sha256_add(hash, "  ", 2);
    for (; *path; path++) {
        const char *escape = *path == '\n' ? "\\n" : *path == '\r' ? "\\r" : NULL;
        sha256_add(hash, "\\", *path == '\\');
        sha256_add(hash, escape ?: path, escape ? 2 : 1);
    }
    sha256_add(hash, "\n", 1);
}

/* Takes the `size` bytes that the file had when it was opened, so a growing file has an end. */
static bool copy_data(struct packer *packer, int fd, off_t size, struct tree_node *node,
                      struct digest *digest)
{
    if (size < 0)
        return fail_to_read(packer);
    struct sha256 hash = sha256_begin();
    for (uint64_t done = 0; done < (uint64_t)size; done += CHUNK_SIZE) {
        size_t piece = MIN((uint64_t)size - done, CHUNK_SIZE);
        if (!pread_exactly(fd, packer->chunk, piece, done))
            return errno != ENODATA ? fail_to_read(packer)
                                    : fail(packer->error, "%.1500s shrank while it was being read",
                                           packer->path.data);
        if (packer->digests)
            sha256_add(&hash, packer->chunk, piece);
        if (packer->writer.fd >= 0 &&
            !erofs_append(&packer->writer, node, packer->chunk, piece, packer->error))
            return fail(packer->error, "%s. Inputs are copied to TMPDIR, or else /var/tmp",
                        packer->error->text);
        packer->byte_count += piece;
    }
    *digest = sha256_end(&hash);
    return true;
}

/* A link's target is in the chunk. */
static struct tree_node *add_node(struct packer *packer, struct tree_node *parent,
                                  const struct folder_entry *entry)
{
    mode_t mode = entry->status.st_mode & (S_IFMT | 0777);
    struct tree_node *node =
        tree_add(&packer->tree, parent, entry->name, mode, packer->chunk, packer->error);
    if (node)
        node->mtime = entry->status.st_mtim;
    return node;
}

static int compare_shared_files(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct shared_file, node));
}

static bool pack_file(struct packer *packer, int folder, struct tree_node *parent,
                      const struct folder_entry *entry)
{
    struct shared_file file = {.device = entry->status.st_dev, .inode = entry->status.st_ino};
    struct shared_file **earlier = tfind(&file, &packer->shared_files, compare_shared_files);
    if (earlier) {
        hash_line(packer, &packer->files, (*earlier)->digest);
        return tree_link(&packer->tree, parent, entry->name, (*earlier)->node, packer->error);
    }
    /* These flags hold if the name has become a link or a FIFO since it was listed. */
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    CLEANUP(close_fd) int fd = openat(folder, entry->name, flags);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_to_read(packer);
    if (!(file.node = add_node(packer, parent, entry)) ||
        !copy_data(packer, fd, status.st_size, file.node, &file.digest))
        return false;
    hash_line(packer, &packer->files, file.digest);
    return entry->status.st_nlink < 2 ||
           tsearch(memcpy(xcalloc(1, sizeof file), &file, sizeof file), &packer->shared_files,
                   compare_shared_files) ||
           fail(packer->error, "out of memory");
}

static bool pack_link(struct packer *packer, int folder, struct tree_node *parent,
                      const struct folder_entry *entry)
{
    ssize_t length = readlinkat(folder, entry->name, packer->chunk, CHUNK_SIZE - 1);
    if (length < 0)
        return fail_to_read(packer);
    packer->chunk[length] = '\0';
    hash_line(packer, &packer->links, sha256_of(packer->chunk, (size_t)length));
    packer->link_count++;
    return add_node(packer, parent, entry);
}

/* `folder` is -1 if it could not be opened. */
static bool pack_folder(struct packer *packer, int folder, struct tree_node *node, size_t depth)
{
    if (depth > EXPORT_DEPTH_MAX)
        return fail(packer->error, "%s is more than %d folders deep", packer->root_path,
                    EXPORT_DEPTH_MAX);
    CLEANUP(listing_free) struct listing listing = {0};
    bool packed = (folder >= 0 && folder_list(folder, &listing)) || fail_to_read(packer);
    for (size_t i = 0, length = packer->path.size; packed && i < listing.count; i++) {
        const struct folder_entry *entry = &listing.entries[i];
        packer->path.size = length;
        buffer_printf(&packer->path, "/%s", entry->name);
        if (S_ISREG(entry->status.st_mode)) {
            packed = pack_file(packer, folder, node, entry);
        } else if (S_ISLNK(entry->status.st_mode)) {
            packed = pack_link(packer, folder, node, entry);
        } else if (S_ISDIR(entry->status.st_mode)) {
            struct tree_node *child = add_node(packer, node, entry);
            CLEANUP(close_fd) int inner = folder_open(folder, entry->name);
            packed = child && pack_folder(packer, inner, child, depth + 1);
        } else if (!packer->special_count++) {
            say("sockets, FIFOs and devices are left out of an input, such as %s",
                packer->path.data);
        }
    }
    return packed;
}

/* `fd` is -1 if it could not be opened. */
static bool pack_root(struct packer *packer, int fd)
{
    struct tree_node *root = packer->tree.root;
    struct stat status;
    struct digest digest = {0};
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_to_read(packer);
    root->mtime = status.st_mtim;
    root->mode = (S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG) | (status.st_mode & 0777);
    packer->files = sha256_begin();
    packer->links = sha256_begin();
    /* A block device has no st_size. */
    bool packed = S_ISDIR(root->mode)
                      ? pack_folder(packer, fd, root, 0)
                      : copy_data(packer, fd, lseek(fd, 0, SEEK_END), root, &digest);
    if (S_ISDIR(root->mode))
        set_digest(packer, "dirHash1", sha256_end(&packer->files));
    else
        set_digest(packer, "sha256", digest);
    if (packer->link_count)
        set_digest(packer, "cordonLinkHash1", sha256_end(&packer->links));
    return packed;
}

bool pack_run(struct file_grant *file, int fd, const char *when, struct error *error)
{
    bool is_input = file->grant->kind == GRANT_INPUT;
    json_auto_t *digests = when ? json_object() : NULL;
    CLEANUP(free_text) char *chunk = xcalloc(1, CHUNK_SIZE);
    struct packer packer = {file->host_path, digests, error,
                            .writer.fd = is_input ? file->lower_fd : -1, .chunk = chunk};
    tree_init(&packer.tree);
    buffer_append_text(&packer.path, file->host_path);
    bool packed =
        pack_root(&packer, fd) && (!is_input || erofs_finish(&packer.writer, &packer.tree, error));
    if (packed && when)
        json_object_set(file->facts, when, digests);
    if (is_input) {
        file->lower_size = packer.writer.size;
        json_set_integer(file->facts, "entries", packer.tree.entry_count);
        json_set_integer(file->facts, "bytes", packer.byte_count);
    }
    tdestroy(packer.shared_files, free);
    tree_free(&packer.tree);
    buffer_free(&packer.path);
    return packed;
}

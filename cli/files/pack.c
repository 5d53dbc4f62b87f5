#include "cli/files/pack.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "base/sha256.h"
#include "base/text.h"
#include "cli/files/folder.h"
#include "guest/abi/export.h"
#include "image/erofs_writer.h"

#define CHUNK_SIZE (256 * KIB)

/* A file that has several names. */
struct shared_file {
    dev_t device;
    ino_t inode;
    struct tree_node *node;
    struct digest digest;
};

struct packer {
    struct pack *pack;
    struct tree tree;
    struct erofs_writer writer;
    struct buffer path; /* of the entry in hand, from the root, with a leading slash */
    void *shared_files;
    struct sha256 files, links; /* of a line for each */
    size_t link_count, special_count;
    char *chunk;
    struct error *error;
};

static bool fail_to_read(struct packer *packer)
{
    return fail_errno(packer->error, "cannot read %s%.1000s", packer->pack->path,
                      packer->path.data);
}

static json_t *hex_of(struct digest digest)
{
    return json_string(digest_format(&digest).text + strlen("sha256:"));
}

/* The line that sha256sum prints. */
static void hash_line(struct packer *packer, struct sha256 *hash, const struct digest *digest)
{
    const char *path = packer->path.data + 1;
    if (!packer->pack->want_digests)
        return;
    struct buffer line = {0};
    buffer_printf(&line, "%s%s  ", strpbrk(path, "\\\n\r") ? "\\" : "",
                  digest_format(digest).text + strlen("sha256:"));
    for (; *path; path++) {
        const char *escape = *path == '\\' ? "\\\\" : *path == '\n' ? "\\n" : "\\r";
        buffer_append(&line, strchr("\\\n\r", *path) ? escape : path,
                      strchr("\\\n\r", *path) ? 2 : 1);
    }
    buffer_append_text(&line, "\n");
    sha256_add(hash, line.data, line.size);
    buffer_free(&line);
}

/* Takes the `size` bytes that the file had when it was listed, so a growing file has an end. */
static bool copy_data(struct packer *packer, int fd, uint64_t size, struct tree_node *node,
                      struct digest *digest)
{
    struct sha256 hash;
    sha256_begin(&hash);
    for (uint64_t done = 0; done < size;) {
        char *chunk = packer->chunk;
        ssize_t count = pread(fd, chunk, MIN(size - done, CHUNK_SIZE), (off_t)done);
        if (count <= 0)
            return count < 0 ? fail_to_read(packer)
                             : fail(packer->error, "%s%.1000s shrank while it was being read",
                                    packer->pack->path, packer->path.data);
        size_t length = (size_t)count;
        bool is_hole = is_all_zero(chunk, length);
        if (packer->pack->want_digests)
            sha256_add(&hash, chunk, length);
        if (packer->pack->disk >= 0 &&
            !erofs_append(&packer->writer, node, is_hole ? NULL : chunk, length, packer->error))
            return fail(packer->error, "%s. Inputs are copied to TMPDIR, or else /var/tmp",
                        packer->error->text);
        done += length;
    }
    packer->pack->totals.bytes += size;
    *digest = sha256_end(&hash);
    return true;
}

static struct tree_node *add_node(struct packer *packer, struct tree_node *parent,
                                  const struct folder_entry *entry, const char *target)
{
    struct tree_node *node =
        tree_add(&packer->tree, parent, entry->name, entry->status.st_mode & (S_IFMT | 0777),
                 target, packer->error);
    if (node)
        node->mtime = entry->status.st_mtim;
    return node;
}

static int compare_shared_files(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct shared_file, node));
}

static bool read_file(struct packer *packer, int folder, const struct folder_entry *entry,
                      struct shared_file *file)
{
    /* These flags hold if the name has become a link or a FIFO since it was listed. */
    int fd = openat(folder, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return fail_to_read(packer);
    struct stat status;
    bool copied = (fstat(fd, &status) == 0 || fail_to_read(packer)) &&
                  copy_data(packer, fd, (uint64_t)status.st_size, file->node, &file->digest);
    close(fd);
    return copied;
}

static bool pack_file(struct packer *packer, int folder, struct tree_node *parent,
                      const struct folder_entry *entry)
{
    struct shared_file file = {.device = entry->status.st_dev, .inode = entry->status.st_ino};
    bool is_shared = entry->status.st_nlink > 1;
    struct shared_file **earlier =
        is_shared ? tfind(&file, &packer->shared_files, compare_shared_files) : NULL;
    if (earlier) {
        hash_line(packer, &packer->files, &(*earlier)->digest);
        return tree_link(&packer->tree, parent, entry->name, (*earlier)->node, packer->error);
    }
    file.node = add_node(packer, parent, entry, NULL);
    if (!file.node || !read_file(packer, folder, entry, &file))
        return false;
    hash_line(packer, &packer->files, &file.digest);
    return !is_shared ||
           tsearch(memcpy(xcalloc(1, sizeof file), &file, sizeof file), &packer->shared_files,
                   compare_shared_files) ||
           fail(packer->error, "out of memory");
}

static bool pack_link(struct packer *packer, int folder, struct tree_node *parent,
                      const struct folder_entry *entry)
{
    char *target = packer->chunk;
    ssize_t length = readlinkat(folder, entry->name, target, CHUNK_SIZE - 1);
    if (length < 0)
        return fail_to_read(packer);
    target[length] = '\0';
    struct digest digest = sha256_of(target, (size_t)length);
    hash_line(packer, &packer->links, &digest);
    packer->link_count++;
    return add_node(packer, parent, entry, target);
}

static bool pack_folder(struct packer *packer, int folder, struct tree_node *node, size_t depth);

static bool pack_entry(struct packer *packer, int folder, struct tree_node *parent,
                       const struct folder_entry *entry, size_t depth)
{
    mode_t mode = entry->status.st_mode;
    if (S_ISREG(mode))
        return pack_file(packer, folder, parent, entry);
    if (S_ISLNK(mode))
        return pack_link(packer, folder, parent, entry);
    if (!S_ISDIR(mode)) {
        if (!packer->special_count++)
            say("sockets, FIFOs and devices are left out of an input, such as %s%s",
                packer->pack->path, packer->path.data);
        return true;
    }
    if (depth == EXPORT_DEPTH_MAX)
        return fail(packer->error, "%s is more than %d folders deep", packer->pack->path,
                    EXPORT_DEPTH_MAX);
    int inner = folder_open(folder, entry->name);
    if (inner < 0)
        return fail_to_read(packer);
    struct tree_node *node = add_node(packer, parent, entry, NULL);
    bool packed = node && pack_folder(packer, inner, node, depth + 1);
    close(inner);
    return packed;
}

static bool pack_folder(struct packer *packer, int folder, struct tree_node *node, size_t depth)
{
    struct listing listing;
    bool packed = folder_list(folder, &listing) || fail_to_read(packer);
    size_t length = packer->path.size;
    for (size_t i = 0; packed && i < listing.count; i++) {
        packer->path.size = length;
        buffer_printf(&packer->path, "/%s", listing.entries[i].name);
        packed = pack_entry(packer, folder, node, &listing.entries[i], depth);
    }
    listing_free(&listing);
    return packed;
}

static bool pack_root(struct packer *packer, int fd, json_t *digests)
{
    struct tree_node *root = packer->tree.root;
    struct stat status;
    if (fstat(fd, &status) != 0)
        return fail_to_read(packer);
    root->mtime = status.st_mtim;
    root->mode = (S_ISDIR(status.st_mode) ? S_IFDIR : S_IFREG) | (status.st_mode & 0777);
    if (!S_ISDIR(status.st_mode)) {
        struct digest digest;
        off_t size = lseek(fd, 0, SEEK_END); /* a block device has no st_size */
        return (size >= 0 || fail_to_read(packer)) &&
               copy_data(packer, fd, (uint64_t)size, root, &digest) &&
               json_object_set_new(digests, "sha256", hex_of(digest)) == 0;
    }
    if (!pack_folder(packer, fd, root, 0))
        return false;
    json_object_set_new(digests, "dirHash1", hex_of(sha256_end(&packer->files)));
    if (packer->link_count)
        json_object_set_new(digests, "cordonLinkHash1", hex_of(sha256_end(&packer->links)));
    return true;
}

bool pack_run(struct pack *pack, int fd, struct error *error)
{
    struct packer packer = {
        .pack = pack, .writer.fd = pack->disk, .chunk = xcalloc(CHUNK_SIZE, 1), .error = error};
    json_t *digests = json_object();
    tree_init(&packer.tree);
    buffer_append_text(&packer.path, "");
    sha256_begin(&packer.files);
    sha256_begin(&packer.links);

    bool packed = pack_root(&packer, fd, digests) &&
                  (pack->disk < 0 || erofs_finish(&packer.writer, &packer.tree, error));
    pack->disk_size = packer.writer.size;
    pack->totals.entries = packer.tree.entry_count;
    pack->digests = packed && pack->want_digests ? json_incref(digests) : NULL;

    json_decref(digests);
    tdestroy(packer.shared_files, free);
    tree_free(&packer.tree);
    buffer_free(&packer.path);
    free(packer.chunk);
    return packed;
}

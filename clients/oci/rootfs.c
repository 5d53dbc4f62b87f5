#include "clients/oci/rootfs.h"

#include <archive.h>
#include <archive_entry.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"
#include "image/stamps.h"

#define FILE_SIZE_MAX MIB
#define BYTES_MAX     (32 * GIB) /* what a base may hold, since it counts packed and unpacked */
#define ENTRIES_MAX   4000000
#define DEPTH_MAX     256
#define CHUNK_SIZE    (128 * KIB)

/* Two changes this close together may get the same time, on a file system that keeps seconds. */
#define TICK_SECONDS 2

/* It either writes an archive or, with no `tar`, takes a fingerprint. */
struct packer {
    struct archive *tar;
    struct sha256 hash;
    time_t last_change;
    struct archive_entry_linkresolver *links;
    struct buffer path;
    uint64_t bytes, entries;
    struct error *error;
    char chunk[CHUNK_SIZE];
};

/* Names a file without opening it, since to open a device or a FIFO is already to act on it. */
static int locate(int folder, const char *path, uint64_t flags, struct stat *status)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC | flags,
                           .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_XDEV};
    int fd;
    do /* EAGAIN is a rename or a mount, anywhere, while ".." was being followed */
        fd = (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
    while (fd < 0 && errno == EAGAIN);
    if (fd < 0 || fstat(fd, status) == 0)
        return fd;
    close(fd);
    return -1;
}

static int open_located(int located)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", located);
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool rootfs_read_file(int root, const char *path, struct buffer *out, struct error *error)
{
    struct stat status;
    int located = locate(root, path, 0, &status);
    if (located < 0)
        return fail_errno(error, "cannot find %s in the container's image", path);
    errno = EINVAL;
    int fd = S_ISREG(status.st_mode) ? open_located(located) : -1;
    bool ok =
        (fd >= 0 && read_to_end(fd, out, FILE_SIZE_MAX)) ||
        fail_errno(error, "%s in the container's image must be a regular file of at most 1MiB",
                   path);
    if (fd >= 0)
        close(fd);
    close(located);
    return ok;
}

static bool cannot_read(const struct packer *packer)
{
    return fail_errno(packer->error, "cannot read %.900s in the container's image",
                      packer->path.data);
}

static bool cannot_write(const struct packer *packer)
{
    errno = archive_errno(packer->tar);
    return fail_errno(packer->error, "cannot copy the container's image");
}

static bool pack_content(struct packer *packer, int located, uint64_t size)
{
    if ((packer->bytes += size) > BYTES_MAX)
        return fail(packer->error, "the container's image is larger than 32GiB");
    int fd = open_located(located);
    bool ok = fd >= 0 || cannot_read(packer);
    for (size_t piece; ok && (piece = MIN(size, CHUNK_SIZE)); size -= piece)
        ok = (read_exactly(fd, packer->chunk, piece) || cannot_read(packer)) &&
             (archive_write_data(packer->tar, packer->chunk, piece) == (ssize_t)piece ||
              cannot_write(packer));
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool pack_file(struct packer *packer, int located, const struct stat *status)
{
    char target[PATH_MAX] = "";
    if (S_ISLNK(status->st_mode) && readlinkat(located, "", target, sizeof target - 1) < 0)
        return cannot_read(packer);
    struct archive_entry *entry = archive_entry_new(), *spare;
    archive_entry_copy_stat(entry, status);
    archive_entry_copy_pathname(entry, packer->path.data);
    archive_entry_copy_symlink(entry, *target ? target : NULL);
    if (!S_ISDIR(status->st_mode))
        archive_entry_linkify(packer->links, &entry, &spare);
    bool has_content = S_ISREG(status->st_mode) && !archive_entry_hardlink(entry);
    bool ok = archive_write_header(packer->tar, entry) >= ARCHIVE_WARN || cannot_write(packer);
    archive_entry_free(entry);
    return ok && (!has_content || pack_content(packer, located, (uint64_t)status->st_size));
}

/*
 * No image can choose a file's inode number and time of change, and overlayfs shows those of the
 * layer that holds it. The device is left out, since each mount has its own. So are a folder's
 * inode and change time: what matters of it is in its entries.
 */
static void add_to_fingerprint(struct packer *packer, const struct stat *status)
{
    struct stamp stamp = stamp_of(status);
    stamp.device = 0;
    if (S_ISDIR(status->st_mode))
        stamp = (struct stamp){.mode = stamp.mode, .mtime = stamp.mtime};
    else
        packer->last_change = MAX(packer->last_change, status->st_ctime);

    sha256_add(&packer->hash, packer->path.data, packer->path.size + 1);
    sha256_add(&packer->hash, &stamp, sizeof stamp);
    sha256_add(&packer->hash, &status->st_uid, sizeof status->st_uid);
    sha256_add(&packer->hash, &status->st_gid, sizeof status->st_gid);
}

static bool pack_folder(struct packer *packer, int folder, unsigned depth);

static bool pack_entry(struct packer *packer, int folder, const char *name, unsigned depth)
{
    if (depth > DEPTH_MAX || ++packer->entries > ENTRIES_MAX)
        return fail(packer->error,
                    "the container's image is deeper than %d folders, or has more "
                    "than %d names",
                    DEPTH_MAX, ENTRIES_MAX);
    struct stat status;
    int located = locate(folder, name, O_NOFOLLOW, &status);
    if (located < 0)
        return errno == EXDEV || cannot_read(packer);

    bool ok = true;
    if (!packer->tar)
        add_to_fingerprint(packer, &status);
    else if (!S_ISSOCK(status.st_mode))
        ok = pack_file(packer, located, &status);
    if (ok && S_ISDIR(status.st_mode))
        ok = pack_folder(packer, located, depth);
    close(located);
    return ok;
}

static int is_name(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* In order of name, so that one tree always gives one digest. */
static bool pack_folder(struct packer *packer, int folder, unsigned depth)
{
    struct dirent **entries;
    int count = scandirat(folder, ".", &entries, is_name, alphasort);
    if (count < 0)
        return cannot_read(packer);
    size_t length = packer->path.size;
    bool ok = true;
    for (int i = 0; i < count; i++) {
        packer->path.size = length;
        buffer_printf(&packer->path, "/%s", entries[i]->d_name);
        ok = ok && pack_entry(packer, folder, entries[i]->d_name, depth + 1);
        free(entries[i]);
    }
    free(entries);
    return ok;
}

static bool has(int root, const char *name)
{
    return faccessat(root, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

/* The builder tells a root from an archive of layers by the names at its top. */
static bool mark_as_root(struct packer *packer, int root)
{
    if (has(root, "oci-layout") && has(root, "index.json"))
        return fail(packer->error, "the container's image has an OCI layout at its root: move "
                                   "/oci-layout and /index.json into a folder");
    if (!has(root, "manifest.json") || has(root, "usr"))
        return true;
    buffer_append_text(&packer->path, "/usr");
    bool ok = pack_file(packer, -1, &(struct stat){.st_mode = S_IFDIR | 0755});
    packer->path.size = 0;
    return ok;
}

bool rootfs_take_fingerprint(int root, struct rootfs_fingerprint *fingerprint, struct error *error)
{
    struct packer *packer = xcalloc(1, sizeof *packer);
    packer->hash = sha256_begin();
    packer->error = error;
    buffer_append_text(&packer->path, "");

    time_t start = time(NULL);
    bool ok = pack_folder(packer, root, 0);
    fingerprint->digest = sha256_end(&packer->hash);
    fingerprint->is_settled = start - packer->last_change > TICK_SECONDS;

    buffer_free(&packer->path);
    free(packer);
    return ok;
}

bool rootfs_pack(int root, int out, struct error *error)
{
    struct packer *packer = xcalloc(1, sizeof *packer);
    packer->tar = archive_write_new();
    packer->links = archive_entry_linkresolver_new();
    packer->error = error;
    buffer_append_text(&packer->path, "");
    /* GNU's format takes names as bytes, whatever their encoding and length. */
    archive_write_set_format_gnutar(packer->tar);
    archive_write_set_bytes_per_block(packer->tar, CHUNK_SIZE);
    archive_entry_linkresolver_set_strategy(packer->links, ARCHIVE_FORMAT_TAR_GNUTAR);
    bool ok = (archive_write_open_fd(packer->tar, out) == ARCHIVE_OK || cannot_write(packer)) &&
              mark_as_root(packer, root) && pack_folder(packer, root, 0) &&
              (archive_write_close(packer->tar) == ARCHIVE_OK || cannot_write(packer));
    archive_entry_linkresolver_free(packer->links);
    archive_write_free(packer->tar);
    buffer_free(&packer->path);
    free(packer);
    return ok;
}

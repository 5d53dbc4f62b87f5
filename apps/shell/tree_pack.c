#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "apps/shell/tree.h"
#include "base/io.h"
#include "guest/abi/export.h"

struct packer {
    struct buffer path; /* of the entry that is being sent */
    struct buffer unsent;
};

void tree_tell_path(const struct buffer *path)
{
    write_all(STDERR_FILENO, path->data, path->size + 1);
}

void tree_fail(const struct buffer *path)
{
    int cause = errno;
    tree_tell_path(path);
    _exit(cause);
}

void tree_cut_path(struct buffer *path, size_t size)
{
    path->size = size;
    path->data[size] = '\0';
}

static void flush(struct packer *packer)
{
    if (!write_all(STDOUT_FILENO, packer->unsent.data, packer->unsent.size))
        tree_fail(&packer->path);
    packer->unsent.size = 0;
}

static void put_record(struct packer *packer, struct export_record record, const char *name)
{
    if (packer->unsent.size >= TREE_CHUNK_SIZE)
        flush(packer);

    record.name_size = (uint8_t)strlen(name);
    buffer_append(&packer->unsent, &record, sizeof record);
    buffer_append_text(&packer->unsent, name);
}

static void put_entry(struct packer *packer, enum export_type type, const char *name,
                      const struct stat *status, uint64_t size)
{
    struct export_record record = {
        .type = (uint8_t)type,
        .mode = (uint16_t)(status->st_mode & ALLPERMS),
        .mtime = status->st_mtim.tv_sec,
        .mtime_ns = (uint32_t)status->st_mtim.tv_nsec,
        .size = size,
    };
    put_record(packer, record, name);
}

/* It takes the bytes that the file had when it was opened. One that shrinks is an error. */
static void put_file(struct packer *packer, int folder, const char *name)
{
    CLEANUP(close_fd) int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        tree_fail(&packer->path);

    struct stat status = file_status(fd);
    uint64_t size = (uint64_t)status.st_size;
    put_entry(packer, EXPORT_FILE, name, &status, size);

    for (uint64_t at = 0; at < size; at += TREE_CHUNK_SIZE) {
        size_t piece = MIN(size - at, TREE_CHUNK_SIZE);
        put_record(packer, (struct export_record){EXPORT_DATA, .offset = at, .size = piece}, "");
        if (!read_exactly(fd, buffer_reserve(&packer->unsent, piece), piece))
            tree_fail(&packer->path);
        buffer_commit(&packer->unsent, piece);
    }
}

static void put_link(struct packer *packer, int folder, const char *name, const struct stat *status)
{
    char target[EXPORT_TARGET_MAX];
    ssize_t size = readlinkat(folder, name, target, sizeof target);
    if (size < 0)
        tree_fail(&packer->path);

    put_entry(packer, EXPORT_SYMLINK, name, status, (uint64_t)size);
    buffer_append(&packer->unsent, target, (size_t)size);
}

static void put_contents(struct packer *packer, int parent, const char *name, size_t depth);

/* The host leaves out a folder that is too deep, and says so. What it holds need not be sent. */
static void put_folder(struct packer *packer, int parent, const char *name,
                       const struct stat *status, size_t depth)
{
    put_entry(packer, EXPORT_FOLDER, name, status, 0);
    if (depth < EXPORT_DEPTH_MAX)
        put_contents(packer, parent, name, depth + 1);
    put_record(packer, (struct export_record){.type = EXPORT_END}, "");
}

static void put_any(struct packer *packer, int folder, const char *name, size_t depth)
{
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
        if (errno == ENOENT) /* a job has removed it since it was listed */
            return;
        tree_fail(&packer->path);
    }

    if (S_ISREG(status.st_mode))
        put_file(packer, folder, name);
    else if (S_ISLNK(status.st_mode))
        put_link(packer, folder, name, &status);
    else if (S_ISDIR(status.st_mode))
        put_folder(packer, folder, name, &status, depth);
    else
        tree_tell_path(&packer->path);
}

static void put_contents(struct packer *packer, int parent, const char *name, size_t depth)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        tree_fail(&packer->path);

    size_t own_length = packer->path.size;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        buffer_printf(&packer->path, "/%s", entry->d_name);
        put_any(packer, fd, entry->d_name, depth);
        tree_cut_path(&packer->path, own_length);
    }
    closedir(folder);
}

void tree_pack(const char *path)
{
    struct packer packer = {0};
    buffer_append_text(&packer.path, path);

    struct export_header header = {EXPORT_MAGIC, EXPORT_VERSION};
    buffer_append(&packer.unsent, &header, sizeof header);
    put_contents(&packer, AT_FDCWD, path, 0);
    put_record(&packer, (struct export_record){.type = EXPORT_END}, "");
    flush(&packer);
}

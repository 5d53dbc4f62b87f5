/*
 * The stream is the client's, who could as well run any command here, so nothing is confined. It is
 * checked only so that a bad one ends in an error. It may hold no hard links.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "apps/shell/tree.h"
#include "base/alloc.h"
#include "base/io.h"
#include "guest/abi/export.h"

struct unpacking {
    struct buffer path;          /* of the entry that is being made */
    struct export_record record; /* the last that was read */
    char *chunk;
};

static _Noreturn void refuse(const struct unpacking *unpacking)
{
    errno = EBADMSG;
    tree_fail(&unpacking->path);
}

static void take(const struct unpacking *unpacking, void *bytes, size_t size)
{
    if (fread(bytes, 1, size, stdin) != size)
        refuse(unpacking);
}

static void take_record(struct unpacking *unpacking)
{
    take(unpacking, &unpacking->record, sizeof unpacking->record);
}

/* A folder in its way is an error. Any other entry is replaced, and no link is written through. */
static void clear_name(const struct unpacking *unpacking, int folder, const char *name)
{
    if (unlinkat(folder, name, 0) != 0 && errno != ENOENT)
        tree_fail(&unpacking->path);
}

static bool set_mode_and_time(int fd, const struct export_record *entry)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {entry->mtime, entry->mtime_ns}};
    if (fchmod(fd, entry->mode & ACCESSPERMS) != 0)
        return false;
    return futimens(fd, times) == 0;
}

static void write_data(struct unpacking *unpacking, int fd)
{
    const struct export_record *data = &unpacking->record;
    for (uint64_t done = 0; done < data->size; done += TREE_CHUNK_SIZE) {
        size_t piece = MIN(data->size - done, TREE_CHUNK_SIZE);
        take(unpacking, unpacking->chunk, piece);
        if (!pwrite_all(fd, unpacking->chunk, piece, data->offset + done))
            tree_fail(&unpacking->path);
    }
}

/* Each of the next three starts at its entry's record, and ends at the record after its own. */

static void make_file(struct unpacking *unpacking, int folder, const char *name)
{
    const struct export_record entry = unpacking->record;
    clear_name(unpacking, folder, name);
    CLEANUP(close_fd) int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL, S_IWUSR);
    if (fd < 0)
        tree_fail(&unpacking->path);

    for (take_record(unpacking); unpacking->record.type == EXPORT_DATA; take_record(unpacking))
        write_data(unpacking, fd);

    if (ftruncate(fd, (off_t)entry.size) != 0)
        tree_fail(&unpacking->path);
    if (!set_mode_and_time(fd, &entry))
        tree_fail(&unpacking->path);
}

static void make_link(struct unpacking *unpacking, int folder, const char *name)
{
    uint64_t size = unpacking->record.size;
    if (size > EXPORT_TARGET_MAX)
        refuse(unpacking);
    take(unpacking, unpacking->chunk, size);
    unpacking->chunk[size] = '\0';

    clear_name(unpacking, folder, name);
    if (symlinkat(unpacking->chunk, folder, name) != 0)
        tree_fail(&unpacking->path);
    take_record(unpacking);
}

static void fill_folder(struct unpacking *unpacking, int folder);

/* A folder that is there already keeps its permissions. A link to one, such as /lib, stands too. */
static void make_folder(struct unpacking *unpacking, int parent, const char *name)
{
    const struct export_record entry = unpacking->record;
    bool is_new = mkdirat(parent, name, S_IRWXU) == 0;
    if (!is_new && errno != EEXIST)
        tree_fail(&unpacking->path);

    CLEANUP(close_fd) int folder = openat(parent, name, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        tree_fail(&unpacking->path);
    fill_folder(unpacking, folder);

    if (is_new && !set_mode_and_time(folder, &entry))
        tree_fail(&unpacking->path);
    take_record(unpacking);
}

/* Reads entries up to and with the folder's EXPORT_END. */
static void fill_folder(struct unpacking *unpacking, int folder)
{
    size_t own_length = unpacking->path.size;
    take_record(unpacking);
    while (unpacking->record.type != EXPORT_END) {
        char name[EXPORT_NAME_MAX + 1] = "";
        take(unpacking, name, unpacking->record.name_size);
        buffer_printf(&unpacking->path, "/%s", name);

        if (unpacking->record.type == EXPORT_FILE)
            make_file(unpacking, folder, name);
        else if (unpacking->record.type == EXPORT_SYMLINK)
            make_link(unpacking, folder, name);
        else if (unpacking->record.type == EXPORT_FOLDER)
            make_folder(unpacking, folder, name);
        else
            refuse(unpacking);
        tree_cut_path(&unpacking->path, own_length);
    }
}

void tree_unpack(const char *path)
{
    static char input[TREE_CHUNK_SIZE / 4];
    setvbuf(stdin, input, _IOFBF, sizeof input);
    CLEANUP(free_text) char *chunk = xcalloc(1, TREE_CHUNK_SIZE);
    struct unpacking unpacking = {.chunk = chunk};
    buffer_append_text(&unpacking.path, path);

    struct export_header header;
    take(&unpacking, &header, sizeof header);
    if (header.magic != EXPORT_MAGIC || header.version != EXPORT_VERSION)
        refuse(&unpacking);

    if (!make_folders(path, ACCESSPERMS))
        tree_fail(&unpacking.path);
    CLEANUP(close_fd) int folder = open(path, O_RDONLY | O_DIRECTORY);
    if (folder < 0)
        tree_fail(&unpacking.path);
    fill_folder(&unpacking, folder);
}

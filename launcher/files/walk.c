#include "launcher/files/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "guest/abi/export.h"
#include "launcher/files/folder.h"

static bool fail_to_read(struct walk *walk)
{
    /* Each of these says that the name has gone, has another type, or has fewer bytes. */
    static const int signs_of_change[] = {ENOENT, ENOTDIR, EISDIR, ELOOP, EINVAL, ESPIPE, ENODATA};
    for (size_t i = 0; i < ARRAY_COUNT(signs_of_change); i++)
        if (errno == signs_of_change[i])
            walk->met_a_change = true;

    if (walk->met_a_change)
        return fail(walk->error, "%.1500s changed while it was being read", walk->path.data);
    return fail_errno(walk->error, "cannot read %.1500s", walk->path.data);
}

const char *walk_relative_path(const struct walk *walk)
{
    return walk->path.data + walk->root_length + 1;
}

int walk_open(struct walk *walk, const struct walk_entry *entry)
{
    int fd;
    if (entry->name) {
        /* These flags hold if the name has become a link or a FIFO since it was listed. */
        int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
        fd = openat(entry->folder, entry->name, flags);
    } else {
        fd = fcntl(entry->folder, F_DUPFD_CLOEXEC, 0);
    }

    if (fd < 0)
        fail_to_read(walk);
    return fd;
}

bool walk_is_sparse(const struct walk_entry *entry)
{
    const struct stat *status = &entry->status;
    return S_ISREG(status->st_mode) && status->st_blocks < status->st_size / S_BLKSIZE;
}

uint64_t walk_hole_size(const struct walk_entry *entry, int fd, uint64_t offset)
{
    if (!walk_is_sparse(entry))
        return 0;

    /* ENXIO says that no data follows. After any other failure the file is simply read. */
    uint64_t size = (uint64_t)entry->status.st_size;
    off_t data = lseek(fd, (off_t)offset, SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? size - offset : 0;

    uint64_t hole = MIN((uint64_t)data, size) - offset;
    return hole - hole % WALK_CHUNK_SIZE;
}

size_t walk_read(struct walk *walk, const struct walk_entry *entry, int fd, uint64_t offset)
{
    size_t size = MIN((uint64_t)entry->status.st_size - offset, WALK_CHUNK_SIZE);
    if (pread_exactly(fd, walk->chunk, size, offset))
        return size;

    fail_to_read(walk);
    return 0;
}

bool walk_read_link(struct walk *walk, const struct walk_entry *entry)
{
    ssize_t length = readlinkat(entry->folder, entry->name, walk->chunk, WALK_CHUNK_SIZE - 1);
    if (length < 0)
        return fail_to_read(walk);
    walk->chunk[length] = '\0';
    return true;
}

/* Visits all that is under a folder, which has been visited itself. */
static bool walk_folder(struct walk *walk, const struct walk_entry *self, size_t depth)
{
    if (depth > EXPORT_DEPTH_MAX)
        return fail(walk->error, "%.*s is more than %d folders deep", (int)walk->root_length,
                    walk->path.data, EXPORT_DEPTH_MAX);

    CLEANUP(close_fd) int folder = folder_open(self->folder, self->name ?: ".");
    if (folder < 0)
        return fail_to_read(walk);

    CLEANUP(listing_free) struct listing listing;
    if (!folder_list(folder, &listing))
        return fail_to_read(walk);

    size_t own_length = walk->path.size;
    for (size_t i = 0; i < listing.count; i++) {
        const struct folder_entry *listed = &listing.entries[i];
        struct walk_entry entry = {listed->name, listed->status, folder, .parent = self->data};
        walk->path.size = own_length;
        buffer_printf(&walk->path, "/%s", entry.name);

        if (!walk->visit(walk, &entry))
            return false;
        if (S_ISDIR(entry.status.st_mode) && !walk_folder(walk, &entry, depth + 1))
            return false;
    }
    return true;
}

static bool walk_root(struct walk *walk, int root)
{
    struct walk_entry entry = {.folder = root};
    if (fstat(root, &entry.status) != 0)
        return fail_to_read(walk);
    if (S_ISBLK(entry.status.st_mode))
        entry.status.st_size = lseek(root, 0, SEEK_END);
    if (entry.status.st_size < 0)
        return fail_to_read(walk);

    if (!walk->visit(walk, &entry))
        return false;
    if (!S_ISDIR(entry.status.st_mode))
        return true;
    return walk_folder(walk, &entry, 0);
}

bool walk_run(struct walk *walk, int root, const char *path)
{
    CLEANUP(free_text) char *chunk = xcalloc(1, WALK_CHUNK_SIZE);
    walk->chunk = chunk;
    walk->root_length = strlen(path);
    buffer_append_text(&walk->path, path);

    bool is_done = walk_root(walk, root);
    buffer_free(&walk->path);
    walk->chunk = NULL;
    return is_done;
}

/*
 * New content never mixes with old, whenever cordon is killed.
 *
 * An output arrives in OUTPUT_PARTIAL. Once whole, that is renamed OUTPUT_WHOLE, and its entries
 * are moved up. So the next task can remove the first and finish moving the second.
 *
 * A volume is a folder with an empty marker, whose name carries the format's version, and one EROFS
 * file. The next EROFS is written beside it, synced, and renamed over it.
 *
 * A draft that keeps files of the old EROFS is instead added to that one's end, and synced. It
 * counts once the superblock is replaced, by one write within one sector. Then the blocks that are
 * not kept are erased, so that they take no room, and no later task finds what was removed. A task
 * that is killed may leave unused blocks, or bytes past the end, and later changes clear both.
 */
#include "launcher/files/kinds.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "guest/abi/erofs.h"
#include "launcher/files/folder.h"
#include "launcher/files/unpack.h"

#define VOLUME_MARKER "cordon-volume-1"
#define VOLUME_FILES  "files.erofs"
#define VOLUME_DRAFT  "draft"
#define SECTOR_SIZE   512

/* The lock goes with the launcher, however that ends. */
static bool lock(int fd, int mode, const char *path, struct error *error)
{
    if (flock(fd, mode | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return fail(error, "%s is in use by another task", path);
    return fail_errno(error, "cannot lock %s", path);
}

static bool fail_to_write(const struct store *store, struct error *error)
{
    return fail_errno(error, "cannot write in %s", store->path);
}

/* The root of a fresh file system counts as empty. `rule` says what the folder may be. */
static bool check_empty(const struct store *store, const char *rule, struct error *error)
{
    CLEANUP(listing_free) struct listing listing;
    if (!folder_list(store->folder, &listing))
        return fail_errno(error, "cannot list %s", store->path);

    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.entries[i].name;
        if (strcmp(name, "lost+found") != 0)
            return fail(error, "%s is not empty (it holds %s): bind a folder that is %s",
                        store->path, name, rule);
    }
    return true;
}

static bool open_output(struct store *store, struct error *error)
{
    /* Guard: sweep */
    if (!folder_remove(store->folder, OUTPUT_PARTIAL))
        return fail_errno(error, "cannot clear up after an earlier task in %s", store->path);
    if (!folder_move_up(store->folder, OUTPUT_WHOLE))
        return fail_errno(error, "cannot clear up after an earlier task in %s", store->path);

    if (!check_empty(store, "new or empty", error))
        return false;

    if (mkdirat(store->folder, OUTPUT_PARTIAL, 0700) != 0)
        return fail_to_write(store, error);
    store->draft = folder_open(store->folder, OUTPUT_PARTIAL);
    if (store->draft < 0)
        return fail_to_write(store, error);
    return true;
}

/* Only an empty folder is made a volume, so that a slip in a path harms nobody's files. */
static bool mark_volume(const struct store *store, struct error *error)
{
    if (faccessat(store->folder, VOLUME_MARKER, F_OK, 0) == 0)
        return true;
    if (!check_empty(store, "new, empty, or a volume that this version of cordon made", error))
        return false;

    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    CLEANUP(close_fd) int marker = openat(store->folder, VOLUME_MARKER, flags, 0600);
    if (marker < 0)
        return fail_to_write(store, error);
    return true;
}

static bool open_volume(struct store *store, struct error *error)
{
    if (!mark_volume(store, error))
        return false;

    /* A task that was killed leaves its draft. */
    if (!folder_remove(store->folder, VOLUME_DRAFT))
        return fail_to_write(store, error);
    store->draft = openat(store->folder, VOLUME_DRAFT, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (store->draft < 0)
        return fail_to_write(store, error);
    return true;
}

bool store_open(struct store *store, enum grant_kind kind, const char *path, struct error *error)
{
    *store = (struct store){kind, path, .folder = -1, .draft = -1};
    if (make_folders(path, kind == GRANT_VOLUME ? 0700 : 0777))
        store->folder = folder_open(AT_FDCWD, path);
    if (store->folder < 0)
        return fail_errno(error, "cannot make or open the folder %s", path);
    if (!lock(store->folder, LOCK_EX, path, error))
        return false;

    if (kind == GRANT_VOLUME)
        return open_volume(store, error);
    return open_output(store, error);
}

/* Only the guest parses EROFS. This is enough to catch a file that was cut short or replaced. */
static uint64_t erofs_size(int fd)
{
    struct erofs_super super;
    if (!pread_exactly(fd, &super, sizeof super, EROFS_SUPER_OFFSET) || super.magic != EROFS_MAGIC)
        return 0;

    uint64_t size = (uint64_t)super.blocks * EROFS_BLOCK_SIZE;
    return size <= (uint64_t)file_status(fd).st_size ? size : 0;
}

bool store_open_volume_files(const struct store *store, int *fd, uint64_t *size,
                             struct error *error)
{
    *fd = openat(store->folder, VOLUME_FILES, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (*fd < 0 && errno == ENOENT)
        return true;
    if (*fd < 0)
        return fail_errno(error, "cannot open %s/" VOLUME_FILES, store->path);

    *size = erofs_size(*fd);
    if (*size == 0)
        return fail(error,
                    "%s/" VOLUME_FILES " is damaged: restore it, or remove it to start empty",
                    store->path);
    return true;
}

static bool commit_volume(const struct store *store)
{
    if (fsync(store->draft) != 0)
        return false;
    if (renameat(store->folder, VOLUME_DRAFT, store->folder, VOLUME_FILES) != 0)
        return false;
    return fsync(store->folder) == 0;
}

static bool punch(int fd, uint64_t offset, uint64_t size)
{
    return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size) ==
           0;
}

/* Erases in `base` the blocks that are not kept, or else copies those that are to `copy`. */
static bool sort_out_blocks(const char *kept, size_t count, int base, int copy)
{
    for (size_t first = 1, end = 1; first < count; first = end) {
        while (end < count && kept[end] == kept[first])
            end++;

        uint64_t offset = first * EROFS_BLOCK_SIZE, size = (end - first) * EROFS_BLOCK_SIZE;
        if (copy < 0 && !kept[first] && !punch(base, offset, size))
            return false;
        if (copy >= 0 && kept[first] && !copy_range(base, offset, copy, offset, size))
            return false;
    }
    return true;
}

static bool add_in_place(int volume, uint64_t old_size, int draft, uint64_t size)
{
    if (ftruncate(volume, (off_t)old_size) != 0)
        return false;
    if (!copy_range(draft, old_size, volume, old_size, size - old_size)) {
        /* On a full disk, give the room back. A call that succeeds leaves errno alone. */
        (void)!ftruncate(volume, (off_t)old_size);
        return false;
    }
    if (fdatasync(volume) != 0)
        return false;

    /* From this write on, the volume is the new one. */
    if (!copy_range(draft, EROFS_SUPER_OFFSET, volume, EROFS_SUPER_OFFSET,
                    sizeof(struct erofs_super)))
        return false;
    return fdatasync(volume) == 0;
}

static bool commit_on_base(const struct store *store, int base, uint64_t base_size)
{
    uint64_t size = MAX(erofs_size(store->draft), base_size);
    size_t count = base_size / EROFS_BLOCK_SIZE;
    CLEANUP(free_text) char *kept = xcalloc(count, 1);
    if (!pread_exactly(store->draft, kept, count, size) ||
        ftruncate(store->draft, (off_t)size) != 0)
        return false;

    /* The base may be a checkpoint's, be read-only, or have a second name in a backup. */
    CLEANUP(close_fd)
    int volume = openat(store->folder, VOLUME_FILES, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    struct stat found = file_status(volume);
    bool is_ours = found.st_nlink == 1 && is_same_file(found, file_status(base));
    bool can_erase = punch(store->draft, size, EROFS_BLOCK_SIZE);
    if (!is_ours || !can_erase)
        return sort_out_blocks(kept, count, base, store->draft) && commit_volume(store);

    if (!add_in_place(volume, base_size, store->draft, size))
        return false;
    dup3(volume, store->draft, O_CLOEXEC);
    return sort_out_blocks(kept, count, volume, -1);
}

static bool commit_output(const struct store *store, struct error *error)
{
    if (renameat(store->folder, OUTPUT_PARTIAL, store->folder, OUTPUT_WHOLE) != 0)
        return fail_to_write(store, error);
    if (!folder_move_up(store->folder, OUTPUT_WHOLE))
        return fail_errno(error, "some of its files are still in %s/" OUTPUT_WHOLE, store->path);
    return true;
}

bool store_commit(const struct store *store, int base, uint64_t base_size, struct error *error)
{
    if (store->kind == GRANT_OUTPUT)
        return commit_output(store, error);

    if (!(base_size ? commit_on_base(store, base, base_size) : commit_volume(store)))
        return fail_errno(error, "cannot store it in %s", store->path);
    return true;
}

void store_close(struct store *store)
{
    if (!store->path)
        return;

    /* Without a draft of its own, this task may not hold the lock. After a commit none is left. */
    if (store->draft >= 0)
        folder_remove(store->folder, store->kind == GRANT_VOLUME ? VOLUME_DRAFT : OUTPUT_PARTIAL);
    close_fd(&store->draft);
    close_fd(&store->folder);
    store->path = NULL;
}

bool raw_disk_open(const char *path, bool writable, int *fd, uint64_t *size, struct error *error)
{
    /* Without O_CREAT, Linux heeds O_EXCL only for a block device: it refuses a mounted one. */
    int access = writable ? O_RDWR | O_EXCL : O_RDONLY;
    *fd = open(path, access | O_CLOEXEC);
    if (*fd < 0)
        return fail_errno(error, "cannot open %s", path);

    off_t end = lseek(*fd, 0, SEEK_END);
    if (end < 0)
        return fail_errno(error, "cannot open %s", path);
    if (end == 0 || end % SECTOR_SIZE != 0)
        return fail(error,
                    "the size of %s must be a multiple of %d bytes, and not 0: pad it with "
                    "truncate",
                    path, SECTOR_SIZE);
    *size = (uint64_t)end;

    return lock(*fd, writable ? LOCK_EX : LOCK_SH, path, error);
}

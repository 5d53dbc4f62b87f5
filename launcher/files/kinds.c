/*
 * What outputs, volumes and disks are on the host.
 *
 * A volume is a folder with an empty marker, whose name carries the format's version, and one EROFS
 * file. The next EROFS is written beside it, synced, and renamed over it.
 */
#include "launcher/files/kinds.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/io.h"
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
    return errno == EWOULDBLOCK ? fail(error, "%s is in use by another task", path)
                                : fail_errno(error, "cannot lock %s", path);
}

static bool claim_folder(struct file_grant *file, mode_t mode, struct error *error)
{
    const char *path = file->host_path;
    file->folder = make_folders(path, mode) ? folder_open(AT_FDCWD, path) : -1;
    return file->folder >= 0 ? lock(file->folder, LOCK_EX, path, error)
                             : fail_errno(error, "cannot make or open the folder %s", path);
}

/* The root of a fresh file system counts as empty. */
static bool check_empty(const struct file_grant *file, const char *rule, struct error *error)
{
    CLEANUP(listing_free) struct listing listing;
    bool empty =
        folder_list(file->folder, &listing) || fail_errno(error, "cannot list %s", file->host_path);
    for (size_t i = 0; empty && i < listing.count; i++)
        empty = strcmp(listing.entries[i].name, "lost+found") == 0 ||
                fail(error, "%s is not empty (it holds %s): bind a folder that is %s",
                     file->host_path, listing.entries[i].name, rule);
    return empty;
}

static bool start_output(struct file_grant *file, struct error *error)
{
    if (!claim_folder(file, 0777, error))
        return false;
    /* A task that was killed may have left either. */
    /* Guard: sweep */
    if (!folder_remove(file->folder, OUTPUT_PARTIAL))
        return fail_errno(error, "cannot clear up after an earlier task in %s", file->host_path);
    if (!folder_move_up(file->folder, OUTPUT_WHOLE))
        return fail_errno(error, "cannot clear up after an earlier task in %s", file->host_path);
    if (!check_empty(file, "new or empty", error))
        return false;
    file->target_name = OUTPUT_PARTIAL;
    if (mkdirat(file->folder, OUTPUT_PARTIAL, 0700) == 0)
        file->target = folder_open(file->folder, OUTPUT_PARTIAL);
    return file->target >= 0 || fail_errno(error, "cannot write in %s", file->host_path);
}

static bool mark_volume(struct file_grant *file, struct error *error)
{
    int folder = file->folder;
    if (faccessat(folder, VOLUME_MARKER, F_OK, 0) == 0)
        return true;
    if (!check_empty(file, "new, empty, or a volume that this version of cordon made", error))
        return false;
    int marker = openat(folder, VOLUME_MARKER, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (marker >= 0 && close(marker) == 0) ||
           fail_errno(error, "cannot write in %s", file->host_path);
}

static bool open_volume_files(struct file_grant *file, struct error *error)
{
    file->lower_fd =
        openat(file->folder, VOLUME_FILES, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file->lower_fd < 0)
        return errno == ENOENT ||
               fail_errno(error, "cannot open %s/" VOLUME_FILES, file->host_path);
    struct erofs_super super;
    file->lower_size = (uint64_t)file_status(file->lower_fd).st_size;
    return (pread_exactly(file->lower_fd, &super, sizeof super, EROFS_SUPER_OFFSET) &&
            super.magic == EROFS_MAGIC &&
            file->lower_size == (uint64_t)super.blocks * EROFS_BLOCK_SIZE) ||
           fail(error, "%s/" VOLUME_FILES " is damaged: restore it, or remove it to start empty",
                file->host_path);
}

static bool start_volume(struct file_grant *file, struct error *error)
{
    if (!claim_folder(file, 0700, error) || !mark_volume(file, error) ||
        !open_volume_files(file, error))
        return false;
    file->target_name = VOLUME_DRAFT;
    if (folder_remove(file->folder, VOLUME_DRAFT))
        file->target =
            openat(file->folder, VOLUME_DRAFT, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file->target >= 0 || fail_errno(error, "cannot write in %s", file->host_path);
}

static bool start_disk(struct file_grant *file, struct error *error)
{
    const char *path = file->host_path;
    bool writable = file->grant->writable;
    /* O_EXCL refuses a block device that the host has mounted. */
    int write_flags = O_RDWR | (S_ISBLK(file->status.st_mode) ? O_EXCL : 0);
    file->disk_fd = open(path, (writable ? write_flags : O_RDONLY) | O_CLOEXEC);
    off_t size = file->disk_fd >= 0 ? lseek(file->disk_fd, 0, SEEK_END) : -1;
    if (size < 0)
        return fail_errno(error, "cannot open %s", path);
    if (!size || size % SECTOR_SIZE)
        return fail(error,
                    "the size of %s must be a multiple of %d bytes, and not 0: pad it with "
                    "truncate",
                    path, SECTOR_SIZE);
    file->disk_size = (uint64_t)size;
    return lock(file->disk_fd, writable ? LOCK_EX : LOCK_SH, path, error);
}

bool stored_start(struct file_grant *file, struct error *error)
{
    if (file->grant->kind == GRANT_DISK)
        return start_disk(file, error);
    return file->grant->kind == GRANT_VOLUME ? start_volume(file, error)
                                             : start_output(file, error);
}

bool stored_commit(struct file_grant *file, struct error *error)
{
    int folder = file->folder;
    if (file->grant->kind == GRANT_VOLUME)
        return (fsync(file->target) == 0 &&
                renameat(folder, VOLUME_DRAFT, folder, VOLUME_FILES) == 0 && fsync(folder) == 0) ||
               fail_errno(error, "cannot store it in %s", file->host_path);
    if (renameat(folder, OUTPUT_PARTIAL, folder, OUTPUT_WHOLE) != 0)
        return fail_errno(error, "cannot write in %s", file->host_path);
    return folder_move_up(folder, OUTPUT_WHOLE) ||
           fail_errno(error, "some of its files are still in %s/" OUTPUT_WHOLE, file->host_path);
}

#include "launcher/files/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"

#define COPY_SIZE (256 * KIB)

int folder_open(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const struct folder_entry *)a)->name, ((const struct folder_entry *)b)->name);
}

static int is_not_dots(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* While they are sorted, folders' names end in a slash, as they do in the paths below them. */
bool folder_list(int folder, struct listing *listing)
{
    *listing = (struct listing){0};
    struct dirent **found;
    int count = scandirat(folder, ".", &found, is_not_dots, NULL);
    if (count < 0)
        return false;

    /* A name that has gone since the folder was read is passed over. */
    int failure = 0;
    listing->entries = xcalloc((size_t)count + 1, sizeof *listing->entries);
    for (int i = 0; i < count; i++) {
        const char *name = found[i]->d_name;
        struct stat status;
        if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
            listing->entries[listing->count++] = (struct folder_entry){
                S_ISDIR(status.st_mode) ? xasprintf("%s/", name) : xstrdup(name), status};
        else if (errno != ENOENT)
            failure = errno;
        free(found[i]);
    }
    free(found);

    qsort(listing->entries, listing->count, sizeof *listing->entries, compare_entries);
    for (size_t i = 0; i < listing->count; i++)
        *strchrnul(listing->entries[i].name, '/') = '\0';

    errno = failure;
    return failure == 0;
}

void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].name);
    free(listing->entries);
}

static bool move_entry(int from, int to, const char *name)
{
    if (renameat2(from, name, to, name, RENAME_NOREPLACE) == 0)
        return true;
    if (errno != EINVAL)
        return false;

    /* NFS, among others, lacks the flag. */
    if (faccessat(to, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        errno = EEXIST;
        return false;
    }
    return renameat(from, name, to, name) == 0;
}

enum clearing {
    REMOVE_ENTRIES,
    MOVE_ENTRIES_UP,
};

static bool clear_and_remove(int parent, const char *name, enum clearing clearing)
{
    CLEANUP(close_fd) int folder = folder_open(parent, name);
    if (folder < 0)
        return errno == ENOENT;

    CLEANUP(listing_free) struct listing listing;
    if (!folder_list(folder, &listing))
        return false;

    for (size_t i = 0; i < listing.count; i++) {
        const char *entry = listing.entries[i].name;
        bool is_gone;
        if (clearing == MOVE_ENTRIES_UP)
            is_gone = move_entry(folder, parent, entry);
        else
            is_gone = folder_remove(folder, entry);
        if (!is_gone)
            return false;
    }
    return unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

bool folder_remove(int parent, const char *name)
{
    if (unlinkat(parent, name, 0) == 0)
        return true;
    if (errno == EISDIR)
        return clear_and_remove(parent, name, REMOVE_ENTRIES);
    return errno == ENOENT;
}

bool folder_move_up(int parent, const char *name)
{
    return clear_and_remove(parent, name, MOVE_ENTRIES_UP);
}

int open_unnamed_file(const char *path)
{
    int fd = open(path, O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;

    /* This file system has no O_TMPFILE, so the file has a name for a moment. */
    CLEANUP(free_text) char *name = xasprintf("%s/.cordon-XXXXXX", path);
    fd = mkostemp(name, O_CLOEXEC);
    if (fd >= 0)
        unlink(name);
    return fd;
}

bool copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size)
{
    CLEANUP(free_text) char *piece = xcalloc(1, COPY_SIZE);
    for (uint64_t done = 0; done < size; done += COPY_SIZE) {
        size_t piece_size = MIN(size - done, COPY_SIZE);
        if (!pread_exactly(from, piece, piece_size, from_offset + done))
            return false;
        if (bytes_are_zeros(piece, piece_size))
            continue;
        if (!pwrite_all(to, piece, piece_size, to_offset + done))
            return false;
    }

    off_t end = (off_t)(to_offset + size);
    return file_status(to).st_size >= end || ftruncate(to, end) == 0;
}

#include "launcher/files/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/io.h"

int folder_open(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A folder's name counts as if it ended in a slash, as it does in the paths below it. */
static int character_at(const struct folder_entry *entry, size_t index)
{
    unsigned char character = (unsigned char)entry->name[index];
    if (character == '\0' && S_ISDIR(entry->status.st_mode))
        return '/';
    return character;
}

static int compare_entries(const void *a, const void *b)
{
    const struct folder_entry *left = a, *right = b;
    size_t same = 0;
    while (left->name[same] && left->name[same] == right->name[same])
        same++;
    return character_at(left, same) - character_at(right, same);
}

static int is_not_dots(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

/* A name that has gone since the folder was read is passed over. */
static bool list_entry(int folder, const char *name, struct listing *listing)
{
    struct folder_entry *entry = &listing->entries[listing->count];
    if (fstatat(folder, name, &entry->status, AT_SYMLINK_NOFOLLOW) != 0)
        return errno == ENOENT;

    entry->name = xstrdup(name);
    listing->count++;
    return true;
}

bool folder_list(int folder, struct listing *listing)
{
    *listing = (struct listing){0};
    struct dirent **found;
    int count = scandirat(folder, ".", &found, is_not_dots, NULL);
    if (count < 0)
        return false;

    int failure = 0;
    listing->entries = xcalloc((size_t)count + 1, sizeof *listing->entries);
    for (int i = 0; i < count; i++) {
        if (!list_entry(folder, found[i]->d_name, listing))
            failure = errno;
        free(found[i]);
    }
    free(found);

    qsort(listing->entries, listing->count, sizeof *listing->entries, compare_entries);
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

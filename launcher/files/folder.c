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

/* A folder's name counts as if it ended in a slash. */
static int character_at(const struct folder_entry *entry, size_t index)
{
    return (unsigned char)entry->name[index] ?: S_ISDIR(entry->status.st_mode) ? '/' : 0;
}

static int compare_entries(const void *a, const void *b)
{
    const struct folder_entry *left = a, *right = b;
    size_t same = 0;
    while (left->name[same] && left->name[same] == right->name[same])
        same++;
    return character_at(left, same) - character_at(right, same);
}

bool folder_list(int folder, struct listing *listing)
{
    struct dirent **found = NULL;
    int count = scandirat(folder, ".", &found, NULL, NULL), failure = count < 0 ? errno : 0;
    *listing =
        (struct listing){.entries = xcalloc((size_t)MAX(count, 1), sizeof *listing->entries)};
    for (int i = 0; i < count; i++) {
        const char *name = found[i]->d_name;
        struct folder_entry *entry = &listing->entries[listing->count];
        if (fstatat(folder, name, &entry->status, AT_SYMLINK_NOFOLLOW) != 0)
            failure = errno == ENOENT ? failure : errno;
        else if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            listing->entries[listing->count++].name = xstrdup(name);
        free(found[i]);
    }
    free(found);
    qsort(listing->entries, listing->count, sizeof *listing->entries, compare_entries);
    errno = failure;
    return !failure;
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
    /* NFS, among others, lacks the flag. */
    return errno == EINVAL && faccessat(to, name, F_OK, AT_SYMLINK_NOFOLLOW) != 0 &&
           renameat(from, name, to, name) == 0;
}

/* Removes a folder, having first removed what it holds, or else moved that up. */
static bool clear_and_remove(int parent, const char *name, bool move_up)
{
    CLEANUP(close_fd) int folder = folder_open(parent, name);
    if (folder < 0)
        return errno == ENOENT;
    CLEANUP(listing_free) struct listing listing;
    bool cleared = folder_list(folder, &listing);
    for (size_t i = 0; cleared && i < listing.count; i++)
        cleared = move_up ? move_entry(folder, parent, listing.entries[i].name)
                          : folder_remove(folder, listing.entries[i].name);
    return cleared && unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

bool folder_remove(int parent, const char *name)
{
    return unlinkat(parent, name, 0) == 0 || errno == ENOENT ||
           (errno == EISDIR && clear_and_remove(parent, name, false));
}

bool folder_move_up(int parent, const char *name)
{
    return clear_and_remove(parent, name, true);
}

int open_unnamed_file(const char *path)
{
    int fd = open(path, O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    CLEANUP(free_text) char *name = xasprintf("%s/.cordon-XXXXXX", path);
    fd = mkostemp(name, O_CLOEXEC);
    if (fd >= 0)
        unlink(name);
    return fd;
}

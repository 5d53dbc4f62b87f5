#include "cli/files/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/buffer.h"

int folder_open(int parent, const char *name)
{
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A folder's name counts as if it ended in a slash. */
static int character_at(const struct folder_entry *entry, size_t index)
{
    unsigned char character = (unsigned char)entry->name[index];
    return character || !S_ISDIR(entry->status.st_mode) ? character : '/';
}

static int compare_entries(const void *a, const void *b)
{
    const struct folder_entry *left = a, *right = b;
    size_t same = 0;
    while (left->name[same] && left->name[same] == right->name[same])
        same++;
    return character_at(left, same) - character_at(right, same);
}

static bool read_entries(DIR *stream, struct buffer *entries)
{
    for (struct dirent *found; errno = 0, (found = readdir(stream));) {
        struct folder_entry entry;
        if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0)
            continue;
        if (fstatat(dirfd(stream), found->d_name, &entry.status, AT_SYMLINK_NOFOLLOW) == 0) {
            entry.name = xstrdup(found->d_name);
            buffer_append(entries, &entry, sizeof entry);
        } else if (errno != ENOENT) {
            return false;
        }
    }
    return errno == 0;
}

bool folder_list(int folder, struct listing *listing)
{
    *listing = (struct listing){0};
    DIR *stream = fdopendir(folder_open(folder, "."));
    if (!stream)
        return false;
    struct buffer entries = {0};
    bool listed = read_entries(stream, &entries);
    closedir(stream);
    listing->entries = (struct folder_entry *)entries.data;
    listing->count = entries.size / sizeof *listing->entries;
    if (listing->count)
        qsort(listing->entries, listing->count, sizeof *listing->entries, compare_entries);
    return listed;
}

void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].name);
    free(listing->entries);
}

typedef bool entry_action(int parent, int folder, const char *name);

/* Does something that takes each entry out of a folder, and then removes the folder. */
static bool clear_and_remove(int parent, const char *name, entry_action *take_out)
{
    int folder = folder_open(parent, name);
    if (folder < 0)
        return errno == ENOENT;
    struct listing listing;
    bool cleared = folder_list(folder, &listing);
    for (size_t i = 0; cleared && i < listing.count; i++)
        cleared = take_out(parent, folder, listing.entries[i].name);
    listing_free(&listing);
    close(folder);
    return cleared && unlinkat(parent, name, AT_REMOVEDIR) == 0;
}

static bool remove_entry(int parent, int folder, const char *name)
{
    (void)parent;
    return folder_remove(folder, name);
}

bool folder_remove(int parent, const char *name)
{
    return unlinkat(parent, name, 0) == 0 || errno == ENOENT ||
           (errno == EISDIR && clear_and_remove(parent, name, remove_entry));
}

static bool move_entry(int parent, int folder, const char *name)
{
    if (renameat2(folder, name, parent, name, RENAME_NOREPLACE) == 0)
        return true;
    /* NFS, among others, lacks the flag. */
    return errno == EINVAL && faccessat(parent, name, F_OK, AT_SYMLINK_NOFOLLOW) != 0 &&
           renameat(folder, name, parent, name) == 0;
}

bool folder_move_up(int parent, const char *name)
{
    return clear_and_remove(parent, name, move_entry);
}

int open_unnamed_file(const char *path)
{
    int fd = open(path, O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 || errno != EOPNOTSUPP)
        return fd;
    char *name = xasprintf("%s/.cordon-XXXXXX", path);
    fd = mkostemp(name, O_CLOEXEC);
    if (fd >= 0)
        unlink(name);
    free(name);
    return fd;
}

/* Work in a folder that is held open. Nothing here follows a link; each failure sets errno. */
#pragma once

#include "base/io.h"

struct folder_entry {
    char *name;
    struct stat status;
};

struct listing {
    struct folder_entry *entries;
    size_t count;
};

int folder_open(int parent, const char *name);

/* Sorted so that a depth-first walk meets paths in strcmp order. Free it even after a failure. */
bool folder_list(int folder, struct listing *listing);
void listing_free(struct listing *listing);

/* Removes a name and all under it. True too if there is none. */
bool folder_remove(int parent, const char *name);

/* Moves all that the folder `name` holds up into `parent`, replacing nothing, and removes it. */
bool folder_move_up(int parent, const char *name);

/* Opens a new file that has no name, in the folder at `path`. -1 on failure. */
int open_unnamed_file(const char *path);

/* Copies a range. Zeros are not written, so holes stay holes, but `to` is made long enough. */
bool copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size);

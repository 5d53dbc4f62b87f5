/* The cache of warm starts: a folder of checkpoints, each named by a hash of what it is for. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/macros.h"

#define WARM_FOLDER    "warm"
#define WARM_CACHE_MAX (4 * GIB)

struct warm_entry {
    char name[65];
    struct stat file;
};

/* The access time is that of the last use, and a modification time of 0 means "as it was made". */
void warm_mark_used(int fd, bool just_made);

/* Allocates the list, with the most recently used first. */
size_t warm_list(int folder, struct warm_entry **entries);

/* Removes the least recently used, until the rest fit. */
void warm_trim(int folder, uint64_t size);

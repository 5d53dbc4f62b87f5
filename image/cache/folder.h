/* What the folders in which cordon keeps images and bases have in common. */
#pragma once

#include <time.h>

#include "base/sha256.h"
#include "image/build/draft.h"
#include "image/build/pool.h"

/* A file's name there: a digest in hexadecimal, and a short suffix. */
struct cached_name {
    char text[2 * sizeof(struct digest) + 16];
};

struct cached_name cached_name(const struct digest *key, const char *suffix);

/* The name of the file with the same key and another suffix. */
const char *cached_sibling(struct pool *pool, const char *name, const char *suffix);

/*
 * A cached file never changes, and gets a modification time of 0 to show that it has not. Its
 * access time is that of its last use. cached_open returns -1 for one that is missing or changed.
 */
bool cached_commit(struct draft *draft, const char *name, struct error *error);
int cached_open(int folder, const char *name);

/* Gives a cached file a second name, in place of any file that had it. Sets errno on failure. */
bool cached_link(int fd, int folder, const char *name);

struct cached_file {
    int folder;
    const char *name;
    uint64_t size;
    struct timespec used;
};

/* Adds a struct cached_file for each regular file whose name ends in `suffix`. */
void cached_list(struct pool *pool, int folder, const char *suffix, struct list *files);
void cached_sort_newest_first(struct list *files);

/*
 * Waits until no other cordon of this user's works on `key`, and returns a descriptor that holds
 * the turn until it is closed. It only saves work, so -1, where there are no locks, is no error.
 */
int cached_take_turn(const struct digest *key);

/* What outputs, volumes and disks are on the host: the grants whose content outlasts the task. */
#pragma once

#include "policy/table.h"

/* The folder that an output or a volume is bound to. */
struct store {
    enum grant_kind kind;
    const char *path; /* NULL if there is no store */
    int folder;       /* locked, so that no other task writes there */
    int draft;        /* the empty folder or file that the next content is written to */
};

/*
 * Makes the folder if need be, locks it, clears up after a task that was killed, and makes the
 * draft. `path` must outlast the store. Close the store even after a failure.
 */
bool store_open(struct store *store, enum grant_kind kind, const char *path, struct error *error);

/* Opens the EROFS that a volume holds. `*fd` is -1 if it holds none yet. */
bool store_open_volume_files(const struct store *store, int *fd, uint64_t *size,
                             struct error *error);

/*
 * Puts a whole draft in place. Unless `base_size` is 0, a volume's draft keeps files in `base`, and
 * afterwards `draft` is open on the volume that has both.
 */
bool store_commit(const struct store *store, int base, uint64_t base_size, struct error *error);

/* Removes a draft that was not committed, and gives up the lock. Safe on {0}. */
void store_close(struct store *store);

/* Opens and locks a file or a block device. The caller closes `*fd`, even after a failure. */
bool raw_disk_open(const char *path, bool writable, int *fd, uint64_t *size, struct error *error);

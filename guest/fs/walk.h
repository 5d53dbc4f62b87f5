/* Following paths. Nothing here sleeps. */
#pragma once

#include "guest/fs/dentry.h"
#include "guest/kernel/syscall.h"

/* Where a path leads. It holds references, which SCOPED_PLACE drops at the end of the block. */
struct place {
    struct dentry *dentry; /* NULL if only the last name is missing, under WALK_MAY_BE_MISSING */
    struct dentry *folder; /* where `name` was looked up; NULL if the path had no names */
    bool slash;            /* the last name had a slash after it */
    char name[NAME_MAX + 1];
};

#define SCOPED_PLACE(name) __attribute__((cleanup(place_release))) struct place name = {0}

void place_release(struct place *place);

/* These go with AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH. */
#define WALK_MAY_BE_MISSING 0x10000000U
/* For calls that edit a folder: the last name may be missing, and is never followed or checked. */
#define WALK_ENTRY 0x20000000U

/* Each starts from a descriptor or AT_FDCWD. `place` is zeroed, and is released even on error. */
int walk(int start_fd, const char *path, unsigned flags, struct place *place);
int walk_user(int start_fd, uaddr path, unsigned flags, struct place *place);
/* The place of an open file, which O_PATH does not give. */
int walk_fd(int fd, struct place *place);

/* Whether the path ended in a real name: not in "." or "..", and not at the root. */
bool place_is_entry(const struct place *place);

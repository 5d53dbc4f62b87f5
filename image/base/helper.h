/*
 * The confined helper that unpacks a base: `cordon-build unpack-base TAG`. It can open nothing and
 * make no file, so a hostile archive that took it over could only choose the contents of its own
 * image.
 *
 * It reads one archive, puts the files' bytes in the spool, and writes a listing. If it exits with
 * 0 the listing is a line of JSON (the container's settings) and then records, parents first.
 * Otherwise it is a message.
 */
#pragma once

#include <stdint.h>
#include <time.h>

#define BASE_HELPER_COMMAND "unpack-base"

enum {
    BASE_FD_ARCHIVE = 3,
    BASE_FD_SPOOL,
    BASE_FD_LISTING,
    BASE_FD_COUNT,
};

/* Followed by a name and a link's target, each with its NUL. The root is record 0. */
struct base_record {
    uint64_t parent;  /* a record's number */
    uint64_t same_as; /* for a hard link an earlier record's number, or else 0 */
    uint64_t mode;
    uint32_t owner, group;
    uint64_t offset, size; /* in the spool */
    struct timespec mtime;
};

/* `arguments` start at TAG, which may be empty. */
int base_helper_main(char **arguments);

/*
 * A build's only way to the host's files.
 *
 * Links are followed here, one name at a time, and the kernel is only ever given the resulting real
 * path, with orders to follow none. So the path that was judged is the path that is opened,
 * whatever is renamed meanwhile. Each path is looked at once and remembered, which gives the build
 * one consistent view, and the cache its stamps.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "image/build/pool.h"
#include "image/stamps.h"

#define LINKS_MAX 40 /* followed in one path, as on Linux */

struct host_file {
    const char *path; /* real: only its last name may be a link */
    struct stamp stamp;
    const char *target; /* a link's */
    bool listed;
};

struct host {
    struct pool *pool;

    /* What may be read, besides the system's software folders. All are real paths. */
    struct list allowed;     /* by the operator's word */
    const char *spec_folder; /* or NULL */
    struct list withheld;    /* the spec's folder or parts of it, unless they are in `allowed` */

    const char *dpkg_records, *ucf_records; /* for image/build/packaged.c */

    void *seen;     /* of struct host_file, as tsearch keeps them */
    bool unsettled; /* a file was too new for its times to show a further change */
};

void host_free(struct host *host);

/* Whether the operator lets a build read this real path. */
bool host_allows(const struct host *host, const char *path);

/*
 * Follows an absolute path to a file that is no link, or returns NULL with errno set. If `route` is
 * not NULL it receives every folder and link on the way. It reads no file's contents, so it needs
 * no permission.
 */
struct host_file *host_resolve(struct host *host, const char *path, struct list *route);

/* The next three refuse what the operator has not allowed. */

/* Adds a folder's entries to the list, in strcmp order. */
bool host_list(struct host *host, struct host_file *folder, struct list *entries,
               struct error *error);
/* Opens a regular file, if it is still as it was first seen. -1 on failure. */
int host_open(struct host *host, const struct host_file *file, struct error *error);
bool host_read(struct host *host, const char *path, size_t limit, struct buffer *out,
               struct error *error);

/* Fails if the file has changed since it was first seen. Call it after reading. */
bool host_check_unchanged(const struct host_file *file, int fd, struct error *error);

/* For files that cordon itself names, and no spec can: the built-in kernel and ld.so.conf. */
bool host_read_own(struct host *host, const char *path, size_t limit, struct buffer *out,
                   struct error *error);
bool host_list_own(struct host *host, struct host_file *folder, struct list *entries,
                   struct error *error);

/* Appends the stamp of every path seen, and returns how many. */
uint64_t host_write_stamps(const struct host *host, struct buffer *out);

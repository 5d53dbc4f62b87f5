#include "clients/oci/roots.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/io.h"
#include "clients/oci/rootfs.h"
#include "image/base/store.h"
#include "image/build/extent.h"

static bool has_archive(int store, const struct digest *digest)
{
    CLEANUP(close_fd) int fd = cached_open(store, cached_name(digest, STORE_TAR_SUFFIX).text);
    return fd >= 0;
}

/* An archive is named by its digest, since a snapshotter that copies gives each root new inodes. */
static bool pack(int store, int root, struct digest *digest, struct error *error)
{
    CLEANUP(draft_close) struct draft draft;
    if (!draft_open(&draft, store, 0600, error))
        return false;
    if (!rootfs_pack(root, draft.fd, error))
        return false;

    const struct extent archive = {draft.fd, 0, (uint64_t)file_status(draft.fd).st_size};
    if (!extent_digest(&archive, NULL, NULL, digest, error))
        return false;
    if (has_archive(store, digest))
        return true;
    return cached_commit(&draft, cached_name(digest, STORE_TAR_SUFFIX).text, error);
}

static bool find_or_pack(int store, int root, struct digest *digest, struct error *error)
{
    struct rootfs_fingerprint fingerprint;
    if (!rootfs_take_fingerprint(root, &fingerprint, error))
        return false;
    CLEANUP(free_text) char *name = xasprintf("root:%s", digest_format(&fingerprint.digest).text);

    CLEANUP(close_fd) int turn = cached_take_turn(&fingerprint.digest);
    if (store_read_name(store, name, digest) && has_archive(store, digest))
        return true;

    if (!pack(store, root, digest, error))
        return false;
    if (fingerprint.is_settled && !store_record_name(store, name, digest, error))
        return false;
    store_trim(store);
    return true;
}

char *roots_find_or_pack(int store, int root, struct error *error)
{
    struct digest digest;
    if (!find_or_pack(store, root, &digest, error))
        return NULL;

    CLEANUP(free_text)
    char *link =
        xasprintf("/proc/self/fd/%d/%s", store, cached_name(&digest, STORE_TAR_SUFFIX).text);
    char *path = realpath(link, NULL);
    if (!path)
        error_set(error, true, "cannot find the container's root in the cache");
    return path;
}

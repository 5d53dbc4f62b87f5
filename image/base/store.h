/*
 * The store of bases, in the user's cache. It holds:
 *
 *   KEY.base       a base, unpacked: its files' bytes, its listing, and a struct store_trailer
 *   KEY.root       an image, whose root and hash tree a build of the same files can copy
 *   KEY.tar        a container's root, as cordon-oci has packed it
 *   KEY.name       as text, the digest that was last found for a name or a file
 *   layers/sha256/ what skopeo has fetched, so that images which share a layer fetch it once
 *
 * Each file stands alone, and any may be deleted at any time.
 */
#pragma once

#include "image/build/host.h"
#include "image/cache/folder.h"

#define STORE_BASE_SUFFIX ".base"
#define STORE_ROOT_SUFFIX ".root"
#define STORE_TAR_SUFFIX  ".tar"
#define STORE_LAYERS      "layers"
#define STORE_BLOBS       STORE_LAYERS "/sha256"

/* A change to the listing, or to what unpacking an archive gives, needs a new version. */
#define STORE_VERSION 1

struct store_trailer {
    uint64_t spool_size;
    uint64_t listing_size;
};

/* The store's folder, or -1. */
int store_open(struct error *error);

/* The key of the base that a source with this digest, and this tag in it, unpacks to. */
struct digest store_key(const struct digest *source, const char *tag);

/* The digest that `locator` had when it was last looked at. False if it never was. */
bool store_read_name(int store, const char *locator, struct digest *digest);
bool store_record_name(int store, const char *locator, const struct digest *digest,
                       struct error *error);
/* Makes that record one of the files that the build depends on. */
void store_stamp_name(int store, struct host *host, const char *locator);

/* Removes what was used longest ago, until the store is within its limit. */
void store_trim(int store);

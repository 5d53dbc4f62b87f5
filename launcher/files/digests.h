/* The digests by which a receipt names a folder or a file: an in-toto DigestSet (docs/audit.md). */
#pragma once

#include <jansson.h>

#include "base/sha256.h"

/* Each hash is over what sha256sum would print, for the files and for the links' targets. */
struct folder_digests {
    struct sha256 files, links;
    bool has_links;
};

struct folder_digests folder_digests_begin(void);

/* Paths are from the folder, and come in strcmp order. */
void folder_digests_add_file(struct folder_digests *digests, const char *path,
                             const struct digest *content);
void folder_digests_add_link(struct folder_digests *digests, const char *path, const char *target);

/* Each returns a new DigestSet. */
json_t *folder_digests_end(struct folder_digests *digests);
json_t *lone_file_digests(const struct digest *content);

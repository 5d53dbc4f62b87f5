/* The dynamic loaders' own configuration: read from the host, and written for the guest. */
#pragma once

#include "image/build/stage.h"

#define LOADER_CACHE_PATH "/etc/ld.so.cache"

/* Adds the folders where the host's glibc or musl looks for a library, in order. */
void loader_list_folders(struct stage *stage, bool musl, struct list *folders);

/* Adds glibc's cache, listing the libraries that the image has in those folders. */
bool loader_add_cache(struct stage *stage, const struct list *folders, struct error *error);

/* The builder's temporary and small files. */
#pragma once

#include "image/build/draft.h"

/* The folder for a build that has no better one. */
const char *scratch_path(void);

/* Writes and commits a small file. */
bool draft_write_file(int folder, const char *name, unsigned mode, const void *bytes, size_t size,
                      struct error *error);

/* An owner-only file that never gets a name. -1 on failure. */
int draft_open_scratch(int folder, struct error *error);

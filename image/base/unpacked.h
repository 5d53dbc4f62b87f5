/*
 * An unpacked base is one file: the helper's spool, its listing (image/base/helper.h), and a struct
 * store_trailer. Nothing in it is trusted, since a hostile archive may have taken the helper over.
 */
#pragma once

#include "image/base/base.h"

/* Has the helper unpack `archive` into the empty file `out`. `scratch` is a folder. */
bool unpacked_make(int archive, const char *tag, int out, int scratch, struct progress *progress,
                   struct error *error);

/* Puts the files of stage->base on the stage, and reads the container's settings. */
bool unpacked_load(struct stage *stage, struct base_defaults *defaults, struct error *error);

/* What the confined helper makes of an export stream. Each function fills a zeroed report. */
#pragma once

#include "launcher/files/export_reader.h"

/* In an output's folder: the tree while it arrives, and once whole, while it is moved up. */
#define OUTPUT_PARTIAL ".cordon-partial"
#define OUTPUT_WHOLE   ".cordon-whole"

/* Makes the tree under an empty folder that nothing else writes. */
void unpack_output(const struct export_source *source, int folder, struct unpack_report *report);

/*
 * Writes the tree as EROFS to an empty file. If the stream has a base, the base's blocks are left
 * as a hole, and after the EROFS comes a byte for each of them, which is 1 if it is kept. Only
 * patches need `old`, the volume as it is.
 */
void unpack_volume(const struct export_source *source, int old, int file,
                   struct unpack_report *report);

/* What the confined helper does with an export stream. It then sends the launcher the report. */
#pragma once

#include "launcher/files/export_reader.h"

/* In an output's folder: the tree while it arrives, and once whole, while it is moved up. */
#define OUTPUT_PARTIAL ".cordon-partial"
#define OUTPUT_WHOLE   ".cordon-whole"

/* The helper's descriptors. Its arguments are the grant's kind and quota. */
#define UNPACK_STREAM_FD 0
#define UNPACK_REPORT_FD 1
#define UNPACK_TARGET_FD 3

/* Leaves this process only what one of the next two needs, on the descriptors above. */
bool unpack_confine(bool is_output, struct error *error);

/* Makes the tree under an empty folder that nothing else writes. */
void unpack_output(int stream, int folder, uint64_t quota, struct unpack_report *report);

/* Writes the tree as EROFS to an empty file. */
void unpack_volume(int stream, int file, uint64_t quota, struct unpack_report *report);

/* What the confined helper does with an export stream, and what it tells the launcher. */
#pragma once

#include "cli/files/export_reader.h"

/* In an output's folder: the tree while it arrives, and once whole, while it is moved up. */
#define OUTPUT_PARTIAL ".cordon-partial"
#define OUTPUT_WHOLE   ".cordon-whole"

/* The helper's descriptors. Its arguments are the grant's kind and quota. */
enum {
    UNPACK_STREAM_FD,
    UNPACK_REPORT_FD,
    UNPACK_TARGET_FD = 3,
    UNPACK_FD_COUNT
};

struct unpack_report {
    uint32_t result;   /* an enum export_result */
    uint32_t left_out; /* entries refused from a tree that is otherwise whole */
    struct export_totals totals;
    struct error error; /* the failure, or why the first entry was left out */
};

/* Leaves this process only what one of the next two needs, on the descriptors above. */
bool unpack_confine(bool is_output, struct error *error);

/* Makes the tree under an empty folder that nothing else writes. */
void unpack_output(int stream, int folder, uint64_t quota, struct unpack_report *report);

/* Writes the tree as EROFS to an empty file. */
void unpack_volume(int stream, int file, uint64_t quota, struct unpack_report *report);

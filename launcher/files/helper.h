/*
 * The helper: a confined process that reads one export stream, so that the launcher reads none.
 *
 * It is cordon itself under another name, and its arguments are the grant's kind and quota. While
 * the stream arrives it tells of the export_work done since it last did so, as a uint64_t. At the
 * end it writes a struct unpack_report.
 */
#pragma once

#include "policy/table.h"

#define FILES_HELPER_NAME "cordon-unpack" /* the argv[0] for files_helper_main */

#define HELPER_STREAM_FD   0
#define HELPER_REPORT_FD   1
#define HELPER_TARGET_FD   3 /* an output's empty folder, or a volume's empty file */
#define HELPER_OLD_FD      4 /* the volume as it was, read-only, if there is one */
#define HELPER_PROGRESS_FD 5 /* a pipe that all of a task's helpers share */

/* Leaves this process only what it needs for an output or a volume, on the descriptors above. */
bool helper_confine(enum grant_kind kind, struct error *error);

int files_helper_main(int argc, char **argv);

/*
 * The helper: a confined process that reads one export stream, so that the launcher reads none.
 *
 * It is cordon itself under another name, and its arguments are the grant's kind and quota. While
 * the stream arrives it writes its export_work now and then, as a uint64_t. Last come
 * HELPER_REPORT_FOLLOWS and a struct unpack_report.
 */
#pragma once

#include "policy/table.h"

#define FILES_HELPER_NAME "cordon-unpack" /* the argv[0] for files_helper_main */

#define HELPER_STREAM_FD 0
#define HELPER_REPORT_FD 1
#define HELPER_TARGET_FD 3 /* an output's empty folder, or a volume's empty file */

#define HELPER_REPORT_FOLLOWS UINT64_MAX

/* Leaves this process only what it needs for an output or a volume, on the descriptors above. */
bool helper_confine(enum grant_kind kind, struct error *error);

int files_helper_main(int argc, char **argv);

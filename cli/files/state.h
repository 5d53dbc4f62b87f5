/* What the parts of cli/files share. */
#pragma once

#include <sys/stat.h>

#include "base/process.h"
#include "cli/files/files.h"

struct file_grant_state {
    bool exists;
    struct stat status; /* of the bound path, if it exists */

    int folder; /* an output's or a volume's: locked, or -1 */
    int target; /* what the helper fills, or -1 */
    int report;
    struct process helper;
    json_t *facts; /* for files_report */
};

/* How a grant that is kept on the host begins and ends. */
struct file_kind {
    /* Locks what is bound and opens its devices, and `target` if anything comes back. */
    bool (*start)(struct file_grant *file, struct error *error);
    /* Puts a whole `target` in place. */
    bool (*commit)(struct file_grant *file, struct error *error);
    const char *target_name; /* in `folder` */
};

extern const struct file_kind output_kind, volume_kind, disk_kind;

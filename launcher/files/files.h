/*
 * The host side of input, output, volume and disk grants (docs/files.md).
 *
 * The launcher calls files_open, files_start, hands the descriptors to the monitor, and when the
 * monitor has gone calls files_finish; then, whatever happened, files_close. With no file grant and
 * no binding, none of them makes a system call.
 */
#pragma once

#include <sys/stat.h>

#include "base/process.h"
#include "policy/table.h"

/* argv[0] of cordon when it is the confined helper that reads an export stream. */
#define FILES_HELPER_NAME "cordon-unpack"

/* One grant. A descriptor is -1 where the grant has no such device; all stay ours to close. */
struct file_grant {
    const struct grant *grant;
    char *host_path; /* absolute, with no links */
    int lower_fd;    /* MACHINE_ROLE_LOWER, read-only */
    int spill_fd;    /* MACHINE_ROLE_SPILL */
    int disk_fd;     /* MACHINE_ROLE_DISK; read-only unless grant->writable */
    int export_fd;   /* a pipe for MACHINE_ROLE_EXPORT, whose reader leaves at a bad stream */
    uint64_t lower_size, spill_size, disk_size;

    /* The rest is for launcher/files alone. */
    struct stat status;      /* of the bound path; zeros if it does not exist */
    int folder;              /* an output's or a volume's, locked */
    int target;              /* what the helper fills */
    const char *target_name; /* in `folder`, until it is committed */
    int report;              /* a pipe from the helper */
    struct process helper;
    json_t *facts; /* this grant's part of the report, which owns it */
};

struct files {
    struct file_grant grants[TABLE_FILE_GRANTS_MAX];
    size_t count;
    json_t *report;    /* for the log and --result: {NAME: {kind, path, and what has crossed}} */
    bool want_digests; /* set it before files_start, for a receipt: it costs a pass over the data */
    bool over_quota;   /* after files_finish: it failed because the task passed a grant's size */
};

/*
 * Checks the bindings ("NAME=PATH", from --bind) against the table's file grants, less those in the
 * set `without`. It changes nothing on the host.
 */
bool files_open(struct files *files, const struct table *table, uint64_t without,
                const char *const *bindings, size_t binding_count, struct error *error);

/* Makes and locks folders, sweeps leftovers, packs inputs and starts the helpers. */
bool files_start(struct files *files, struct error *error);

/*
 * Waits for the helpers and puts what came back in place. `program_ended` is true if the program
 * exited, with any status, or died of a signal. Otherwise (a limit, Ctrl-C, a failure) volumes stay
 * as they were, and a missing stream is no error. One grant's failure does not stop the others.
 */
bool files_finish(struct files *files, bool program_ended, struct error *error);

/* Removes whatever is half-written. Safe on zeros, and after any failure. */
void files_close(struct files *files);

/* The helper's main. */
int files_helper_main(int argc, char **argv);

/*
 * The host side of input, output, volume and disk grants (docs/files.md).
 *
 * The launcher calls files_open, files_start, hands the descriptors to the monitor, and when the
 * monitor has gone calls files_finish; then, whatever happened, files_close. With no file grant and
 * no binding, none of them makes a system call.
 */
#pragma once

#include <sys/stat.h>

#include "launcher/files/kinds.h"
#include "launcher/files/unpacker.h"
#include "policy/table.h"

/* One grant. A descriptor is -1 where the grant has no such device; all stay ours to close. */
struct file_grant {
    const struct grant *grant;
    char *host_path; /* absolute, with no links; NULL for an input that a checkpoint carries */
    int lower_fd;    /* MACHINE_ROLE_LOWER, read-only */
    int spill_fd;    /* MACHINE_ROLE_SPILL */
    int disk_fd;     /* MACHINE_ROLE_DISK; read-only unless grant->writable */
    uint64_t lower_size, spill_size, disk_size;
    struct unpacker unpacker; /* an output's or a volume's. Its stream is MACHINE_ROLE_EXPORT. */

    /* The rest is for launcher/files alone. */
    struct stat status; /* of the bound path; zeros if it does not exist */
    struct store store;
    bool is_carried; /* its lower disk came from the checkpoint */
    json_t *facts;   /* this grant's part of the report, which owns it */
};

struct files {
    struct file_grant grants[TABLE_FILE_GRANTS_MAX];
    size_t count;
    json_t *report;  /* for the log and --result: {NAME: {kind, path, and what has crossed}} */
    bool over_quota; /* after files_finish: it failed because the task passed a grant's size */

    /* The pipe on which helpers tell of their progress (helper.h), unless the most is 0. */
    int progress[2];
    uint64_t work_max; /* the export_work that the quotas allow */

    /* The caller may set these before files_open. */
    bool want_digests;       /* for a receipt: it costs a pass over the data */
    const json_t *carried;   /* from files_carry, if the task resumes such a checkpoint */
    int checkpoint;          /* that one, which has been verified */
    bool has_page_per_entry; /* the guest was saved with spill disks of that larger size */
};

/* What the guest was to send. An output that has arrived whole is kept in any case. */
enum files_due {
    FILES_DUE_NONE,
    FILES_DUE_OUTPUTS, /* volumes stay as they were */
    FILES_DUE_ALL,
};

/*
 * Checks the bindings ("NAME=PATH", from --bind) against the table's file grants, less those in the
 * set `without`. It changes nothing on the host.
 */
bool files_open(struct files *files, const struct table *table, uint64_t without,
                const char *const *bindings, size_t binding_count, struct error *error);

/* What files_open does for each grant. `path` is NULL if no binding names it. */
bool files_add(struct files *files, const struct grant *grant, const char *path,
               struct error *error);

/* Makes and locks folders, sweeps leftovers, packs inputs and starts the helpers. */
bool files_start(struct files *files, struct error *error);

/* Appends each input and volume to an unsealed checkpoint. It notes where in `places`. */
bool files_carry(const struct files *files, int checkpoint, json_t *places, struct error *error);

/* Whether a grant's tree is among those that are due. */
bool files_is_due(const struct file_grant *file, enum files_due due);

/*
 * Waits for the helpers and puts what came back in place. One grant's failure does not stop the
 * others. Notices that fail nothing go to stderr.
 */
bool files_finish(struct files *files, enum files_due due, struct error *error);

/* Removes whatever is half-written. Safe on zeros, and after any failure. */
void files_close(struct files *files);

/* Opens a new file with no name, in TMPDIR or else /var/tmp. -1 on failure. */
int open_temporary_file(struct error *error);

/*
 * The audit log's writer: hash-chained JSON Lines (docs/audit.md).
 *
 * It adds version, seq, time, event, prev and hash to each record; the caller gives the rest.
 * `log show` prints every event and field, and has sentences for these:
 *
 *   start     task, image, backend, args, table (the object), files
 *   request   id, grant, method, url, decision (allowed, denied, held or planned), rule, reason,
 *             digest
 *   connect   id, grant, endpoint, decision, reason
 *   approval  id, decision (approved or denied), by, reason, digest
 *   response  id, status, sent, received, error
 *   revoke    grant, reason
 *   band      name, reason
 *   end       exit, ended_by, limit, used, files
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/sha256.h"

#define AUDIT_VERSION    1
#define AUDIT_RECORD_MAX (16 * MIB)
#define AUDIT_TASK_MAX   (1 * GIB) /* what one task may add, besides its end record */

struct audit {
    int fd;
    char *path;
    uint64_t next_seq;
    struct digest head;     /* the last record's hash */
    uint64_t size, written; /* of the file, and by this task */
    bool name_unsynced;
    bool broken; /* a write or sync failed, so nothing more may follow */
};

/*
 * Creates the log, owner-only, or continues the chain of the one that is there, and locks it.
 * `fd` and `path` are kept until the process exits, after a failure too: that ends the task.
 */
bool audit_open(struct audit *audit, const char *path, struct error *error);

/* Takes the reference to `fields`, an object. Once this is true, killing cordon loses nothing. */
bool audit_append(struct audit *audit, const char *event, json_t *fields, struct error *error);

/* Once this is true, a power cut loses nothing either. */
bool audit_sync(struct audit *audit, struct error *error);

/* Appends the "end" record, even to a full log, and syncs. */
bool audit_finish(struct audit *audit, json_t *fields, struct error *error);

/* For readers: whether a line, without its newline, ends with its own hash, and that hash. */
bool audit_line_hash(const char *line, size_t size, struct digest *hash);

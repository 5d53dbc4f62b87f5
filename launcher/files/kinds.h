/* What each kind of file grant is on the host. Only launcher/files needs this. */
#pragma once

#include "launcher/files/files.h"

/*
 * pack.c: reads the folder or file that `fd` is open on. An input's becomes EROFS in `lower_fd`.
 * Unless `when` is NULL, the fact of that name becomes an in-toto DigestSet (docs/audit.md).
 * Links stay links. Special files are left out, with a note.
 */
bool pack_run(struct file_grant *file, int fd, const char *when, struct error *error);

/* kinds.c: how the grants that are kept on the host begin and end: outputs, volumes and disks. */

/* Locks what is bound and opens its devices, and `target` if anything comes back. */
bool stored_start(struct file_grant *file, struct error *error);
/* Puts a whole `target` in place. */
bool stored_commit(struct file_grant *file, struct error *error);

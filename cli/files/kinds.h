/* How the grants that are kept on the host begin and end: outputs, volumes and disks. */
#pragma once

#include "cli/files/files.h"

/* Locks what is bound and opens its devices, and `target` if anything comes back. */
bool stored_start(struct file_grant *file, struct error *error);
/* Puts a whole `target` in place. */
bool stored_commit(struct file_grant *file, struct error *error);
/* Removes a `target` that was not committed. */
void stored_discard(const struct file_grant *file);

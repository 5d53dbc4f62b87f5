/* Checks on the paths of cordon's own files: logs, results, receipts, plans and checkpoints. */
#pragma once

#include "launcher/files/files.h"
#include "launcher/task/description.h"

/* Refuses a path that lies where the task's files will land. NULL passes. */
bool own_file_check_place(const char *path, const struct files *files, struct error *error);

/*
 * The same for a file that is about to be overwritten, which the description must also not name for
 * another use. `path` must be the very pointer that the description holds, since that is how its
 * own use is told from the others.
 */
bool own_file_check_spare(const char *path, const struct task_description *description,
                          const struct files *files, struct error *error);

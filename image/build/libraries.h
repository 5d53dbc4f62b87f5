/* Brings what each ELF file from the host needs in order to be loaded. Nothing is executed. */
#pragma once

#include "image/build/stage.h"

/*
 * `library_path` is the task's LD_LIBRARY_PATH, or NULL. A missing library is an error for a file
 * that the spec names. For one that merely lies in a listed folder it is a warning.
 */
bool libraries_add(struct stage *stage, const char *library_path, struct error *error);

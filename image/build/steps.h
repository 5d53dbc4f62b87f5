/* The steps that put a spec's files on the stage, in the order in which they must come. */
#pragma once

#include "image/build/state.h"

/* The base, if there is one, and the defaults that it brings. `scratch` is a folder. */
bool build_add_base(struct build *build, int scratch);

bool build_add_files(struct build *build);

/* Who the program runs as. It comes after the files, since one of them may be /etc/passwd. */
bool build_find_user(struct build *build);

/* The program and its libraries. It makes the table. Returns 0, or the exit status for the error.
 */
int build_add_program(struct build *build);

/* The folders and links that the program will expect. */
bool build_add_folders(struct build *build);

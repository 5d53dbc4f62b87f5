/* Where common runtimes keep what they load at run time, beyond the libraries that they link. */
#pragma once

#include <stdbool.h>

/* Lists are words with spaces between. */
struct runtime {
    const char *names; /* of the program, without a version or a target's prefix */
    /* Paths from the folder above the program's, or absolute. "%" is the version in its name. */
    const char *files;
    const char *optional_files; /* large, so shown as comments */
    const char *marker; /* shows that the folder is an installation of it, and may be read */
    const char *tools;  /* other programs that it starts, found on the task's PATH */
    const char *env;    /* NAME=VALUE */
    bool spawn;
};

/* Never NULL. *version points into `file_name`, at what follows the runtime's name. */
const struct runtime *runtime_find(const char *file_name, const char **version);

/* Where common runtimes keep what they load at run time, beyond the libraries that they link. */
#pragma once

#include <stdbool.h>

/*
 * Lists are words with spaces between. A path is absolute, or starts at the runtime's prefix: the
 * folder above the program's own. In a path "%" is the version in the program's name, and "@" is
 * the prefix's name, less any architecture. What the host does not have is left out.
 */
struct runtime {
    const char *names; /* of the program, without a version or a target's prefix */

    const char *files;
    const char *settings;       /* in /etc, and needed for it to start */
    const char *data;           /* that its standard library opens; left out if it needs --source */
    const char *optional_files; /* large, so shown as comments */
    const char *marker; /* shows that the prefix is an installation of it, and may be read */

    const char *tools;     /* other programs that it starts, found in the prefix or on PATH */
    const char *companion; /* one more, which brings the files and tools of its own runtime */
    const char *env;       /* NAME=VALUE */
    const char *memory;    /* if the default limit is too little */
    bool spawn;
};

/* NULL for a program that is none of them. *version points into `file_name`, after the name. */
const struct runtime *runtime_find(const char *file_name, const char **version);

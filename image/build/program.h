/* Finds a spec's program, and makes sure that the guest can start it. */
#pragma once

#include "image/build/stage.h"

struct program {
    const char *name;        /* as the spec or the base gives it */
    const char *folder;      /* the spec's */
    const char *workdir;     /* the task's */
    const char *search_path; /* the task's PATH, or NULL */
    const char *path;        /* the result: absolute, in the image */
};

/*
 * Takes the program from the image or, without a base, from the host, and likewise the interpreter
 * of a script. Returns 0, or the exit status for the error.
 */
int program_add(struct stage *stage, struct program *program, struct error *error);

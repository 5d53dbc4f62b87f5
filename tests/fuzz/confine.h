/* A fuzzer runs broken code on purpose, so it must not be able to harm or exhaust its host. */
#pragma once

#include <stdint.h>

#include "base/macros.h"

#define CONFINED_ID        65534 /* the user and the group that root becomes: nobody */
#define CONFINED_THREADS   32    /* beyond those that the user has already */
#define CONFINED_FILE_SIZE (256 * MIB)

/* Gives up root for good, and caps CPU time, processes and the size of files. Aborts if it cannot.
 */
void confine(uint64_t cpu_seconds);

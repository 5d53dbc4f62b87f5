/*
 * What a kernel may tell the host about why its program failed. A line on the notes console that
 * begins with HINT_MARK is a hint, and is not shown. Hints get no answer, so they tell the guest
 * nothing about the host.
 */
#pragma once

#define HINT_MARK '\1'

#define HINT_FILE  "file " /* and an absolute path, at which the program found nothing */
#define HINT_SPAWN "spawn" /* it was refused a child process */

#define HINTS_SIZE_MAX (64 * 1024) /* of all their lines. The host drops the rest */

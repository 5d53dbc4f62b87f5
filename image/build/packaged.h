/*
 * The part of /etc that is software. Debian keeps files there that runtimes cannot start without.
 * But /etc is also where people put passwords, so a build may take such a file only while it is
 * exactly what its package shipped.
 */
#pragma once

#include "image/build/host.h"

/* Whether this file or folder, which lies outside the software folders, may be read all the same.
 */
bool packaged_allows(struct host *host, const struct host_file *file);

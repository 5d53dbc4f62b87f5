/*
 * Whether a spec may read the folder that it lies in.
 *
 * Running a spec lends it its folder, on the understanding that the folder is the task's own. That
 * is false of the places where a stranger's file lands by habit, such as the home folder, Downloads
 * and /tmp. They hold much that the operator never meant for any task, so they are not lent.
 */
#pragma once

#include "image/build/host.h"

/* Sets what the host lends to a spec in this real folder. It reads HOME and the XDG variables. */
void lending_decide(struct host *host, const char *folder);

/*
 * `create` builds the image, and leaves a process that waits for `start` and then executes `cordon
 * run`. So the container's pid is the launcher's: its streams, signals and exit status need no
 * go-between, and all of the task dies with it.
 */
#pragma once

#include "base/error.h"
#include "clients/oci/report.h"

struct creation {
    const char *root, *id, *bundle;
    const char *config, *pid_file, *console_socket; /* each may be NULL */
    bool systemd_cgroup;
};

/* A failure leaves nothing behind. */
bool create_container(const struct creation *creation, const struct report *report,
                      struct error *error);

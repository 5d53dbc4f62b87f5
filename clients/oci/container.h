/*
 * A container's folder under --root, and its processes.
 *
 *   cordon.json  version, bundle, created, annotations, and the pid with its start time
 *   start        a FIFO, which has a reader for as long as the container waits to be started
 *   scratch      during `create`, a link to the folder in which the image is built
 *   cgroup       a link whose target is the path of the cgroup that was made for it
 *   control      the task's control socket
 *
 * The status is never stored. It is read from the process, the FIFO and the folder's lock, so it is
 * right whatever has been killed.
 */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "base/error.h"

#define CONTAINER_START   "start"
#define CONTAINER_CONTROL "control"

struct container {
    const char *id;
    int root, folder;
    json_t *record; /* NULL until `create` has finished */
};

enum container_status {
    CONTAINER_CREATING,
    CONTAINER_CREATED,
    CONTAINER_RUNNING,
    CONTAINER_STOPPED,
};

/* Makes the folder and locks it. Fails if the id is in use. */
bool container_make(struct container *container, const char *root, const char *id,
                    struct error *error);
/* With `lock`, waits for other commands on it. errno is ENOENT if there is no such container. */
bool container_open(struct container *container, const char *root, const char *id, bool lock,
                    struct error *error);

/* Returns the path of a new private folder under `parent`, which container_remove can find. */
char *container_make_scratch(const struct container *container, const char *parent,
                             struct error *error);
bool container_remove_scratch(const struct container *container, struct error *error);

/* Makes the cgroup, which container_remove then removes, and moves the process there. */
bool container_join_cgroup(const struct container *container, const char *path, pid_t pid,
                           struct error *error);

bool container_record(struct container *container, pid_t pid, const char *bundle,
                      json_t *annotations, struct error *error);

enum container_status container_status(const struct container *container);
/* The state, as the OCI runtime specification defines it. */
json_t *container_describe(const struct container *container);
/* The pids of its live processes on the host. */
json_t *container_processes(const struct container *container);

bool container_start(const struct container *container, struct error *error);
bool container_signal(const struct container *container, int signal, bool all, struct error *error);
/* Kills what still runs, waits for it, and removes every file. */
bool container_remove(const struct container *container, struct error *error);

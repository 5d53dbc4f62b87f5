/*
 * A container's control group: the bundle's linux.cgroupsPath, read as runc reads it. All of the
 * task's processes are in it, so the caller's statistics and a pod's limits cover them.
 */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* The cgroupfs driver. It makes the group in every hierarchy, and moves the process there. */
bool cgroup_join(const char *path, pid_t pid, struct error *error);

/* Removes that group, once it is empty. Those above it are the caller's. */
void cgroup_remove(const char *path);

/* The systemd driver. The path is SLICE:PREFIX:NAME, and the scope goes with its last process. */
bool cgroup_join_scope(const char *path, pid_t pid, struct error *error);

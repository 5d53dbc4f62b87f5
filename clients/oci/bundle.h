/* What is taken from a bundle's config.json. Nothing here can widen a task. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"

struct bundle {
    const char *path; /* absolute */
    const char *rootfs;
    json_t *config, *annotations, *mounts;

    json_t *args; /* one string or more */
    json_t *env;  /* {NAME: VALUE} */
    const char *cwd;
    const char *user; /* as a spec has it */
    bool terminal;
    unsigned short rows, columns;

    bool is_pod;                                /* a Kubernetes pod's pause container */
    bool own_network;                           /* it asks for a network namespace: */
    const char *network_path;                   /* this one, or with NULL a new one */
    uint64_t memory, cpu_percent, cpu_set_size; /* 0 is no limit */
    const char *cgroup;                         /* or NULL */
    const char *oom_score;                      /* its adjustment, as text; or NULL */
};

bool bundle_load(struct bundle *bundle, const char *path, struct error *error);

/* A mount's absolute source if it is a bind mount, or else NULL. */
const char *bundle_bind_source(const struct bundle *bundle, const json_t *mount);
bool bundle_mount_is_read_only(const json_t *mount);

/* Appends a sentence for each thing that is asked for and not given. `granted` lists mounts. */
void bundle_list_withheld(const struct bundle *bundle, const json_t *granted, json_t *notices);

/* The operator's word: what containers on this host may have. docs/containers.md has the format. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

#define OPERATOR_FILE "/etc/cordon/oci.yaml"

/* Paths are absolute, and an absent value is NULL. */
struct operator_config {
    const char *cap;
    const char *scratch, *cache;
    const char *logs;
    const char *resolv_conf;
    const char *approver, *approval_timeout, *proxy;
    bool require_hardware;
    json_t *grants; /* {NAME: {one of bind, mounts_under, secret and listen: TEXT}} */
};

/* With no path it reads OPERATOR_FILE, or takes the defaults if there is none. */
bool operator_load(struct operator_config *config, const char *path, struct error *error);

/* Appends a file that only root or this user can have written. */
bool operator_read_file(const char *path, struct buffer *out, struct error *error);

/* The allocated path that `path` means in the file `from`, whose own path is absolute. */
char *operator_path(const char *from, const char *path);

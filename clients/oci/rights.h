/*
 * What a container may do: the spec in its image, held against the operator's cap by the comparison
 * that `cordon diff` makes. Neither spec can say what runs or name a host file to build from.
 */
#pragma once

#include "policy/table.h"

#define RIGHTS_FILE "/cordon.yaml"
#define RIGHTS_BASE "rootfs.tar"

struct rights {
    json_t *spec; /* with every scalar as text, and RIGHTS_BASE as its `base` */
    struct table table;
};

/* `cap` is a path, or NULL for no grants. Fails if the image asks for more than the cap. */
bool rights_load(struct rights *rights, int rootfs, const char *cap, struct error *error);

/* Appends a spec as text that the spec reader takes. */
void rights_format(const json_t *spec, struct buffer *out);

/* Drops the file, line and column of that text from a message, since nobody can look there. */
const char *rights_skip_place(const char *message);
